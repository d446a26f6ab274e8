// What a typed text means in its field. These are the rules of reading/values.py, for a page that has no server.
"use strict";

const Values = (() => {
  const FRACTIONS = { "½": 0.5, "¼": 0.25, "¾": 0.75 };
  const NUMERAL =
    /^=?(?<sign>[-+]?[$€]?|[$€][-+])(?<whole>[1-9]\d{0,2}(,\d{3})+|[1-9]\d?(,\d\d)+,\d{3}|\d*)(\.(?<decimals>\d+)|(?<fraction>[½¼¾]))?(?<end>[.,]?[-=]?)[$€%]?$/;
  const MOST_DIGITS = 15;
  const YEARS_BACK = 80;
  const distinct = (values) => [...new Set(values)].sort((one, other) => (one < other ? -1 : 1));

  function meanings(text, marks = ".,") {
    const plain = text.replace(/^([$€]?)\(([^-+()]*)\)$/, "-$1$2");
    return [...marks].flatMap((mark) => {
      const swapped = mark === "." ? plain : plain.replace(/[.,]/g, (each) => (each === "." ? "," : "."));
      const { sign, whole, decimals = "", fraction, end } = NUMERAL.exec(swapped)?.groups ?? {};
      if (!whole && !decimals && !fraction) return [];
      const size = Number(`0${whole.replaceAll(",", "")}.${decimals}`) + (FRACTIONS[fraction] ?? 0);
      const signs = sign.includes("-") ? [-1] : end === "-" && !sign.includes("+") ? [1, -1] : [1];
      return signs.map((each) => ({ value: each * size + 0, mark, decimals: decimals.length }));
    });
  }

  const isTooLong = (text) => text.replace(/\D/g, "").replace(/^0+/, "").length > MOST_DIGITS;

  function numbers(text, { type, decimal_mark: mark, decimals }) {
    const found = meanings(text, mark);
    const values = (each) => each.map(({ value }) => value);
    if (!found.length) throw new Error(`is not a number${mark ? ` whose decimal mark is '${mark}'` : ""}`);
    if (isTooLong(text)) throw new Error(`has more than the ${MOST_DIGITS} digits that a value keeps`);
    if (type === "integer" || decimals === 0) {
      const whole = found.filter(({ value }) => Number.isInteger(value));
      const grouped = values(meanings(text).filter((each) => !each.decimals));
      if (!whole.length) throw new Error("is not a whole number");
      if (!grouped.length || whole.every((each) => each.decimals !== 3)) return values(whole);
      return mark ? [...grouped, ...values(whole)] : grouped;
    }
    if (decimals === undefined) return values(found);
    const exact = values(found.filter((each) => each.decimals === decimals));
    const bare = values(found.filter((each) => !each.decimals));
    if (exact.length) return exact;
    if (!bare.length) throw new Error(`does not have ${decimals} decimal${decimals > 1 ? "s" : ""}`);
    if (/[.,½¼¾]|\d=/.test(text)) return bare;
    const isShort = text.replace(/\D/g, "").length <= decimals;
    return [...bare.map((value) => value / 10 ** decimals), ...(isShort ? bare : [])];
  }

  function years(lastDigits, { min, max }) {
    let [low, high] = [min, max].map((bound) => bound && Number(bound.slice(0, 4)));
    if (!low || !high) {
      const first = new Date().getFullYear() - YEARS_BACK + 1;
      low = low > first ? low : high < first + 99 ? high - 99 : first;
      high = low + 99;
    }
    const found = [low + ((((lastDigits - low) % 100) + 100) % 100)];
    while (found.at(-1) + 100 <= high) found.push(found.at(-1) + 100);
    return found;
  }

  function dates(text, region) {
    const format = region.format ?? "%Y-%m-%d";
    const letters = format
      .match(/%.|dd|mm|yyyy|yy/gi)
      .map((part) => (part[0] === "%" ? part[1] : part.length === 4 ? "Y" : part[0].toLowerCase()));
    const written = text.replace(/[./\-:, ]+/g, " ").trim();
    const unbroken = /^\d+$/.test(written);
    const width = (letter) => ({ y: "2", Y: "4" })[letter] ?? (unbroken ? "2" : "1,2");
    const patterns = letters.map((letter) => `(?<${letter.toLowerCase()}>\\d{${width(letter)}})`);
    const { d, m, y } = new RegExp(`^${patterns.join(unbroken ? "" : " ")}$`).exec(written)?.groups ?? {};
    if (!y) throw new Error(`is not a date in the form ${format}`);
    const found = (letters.includes("y") ? years(Number(y), region) : [y])
      .map((year) => `${year}-${m.padStart(2, "0")}-${d.padStart(2, "0")}`)
      .filter((date) => new Date(date).toJSON()?.startsWith(date));
    if (!found.length) throw new Error("is not a date of the calendar");
    return found;
  }

  // A number or an ISO date. It throws the reason if the text has none, or more than one.
  function parse(text, region) {
    const { min = null, max = null } = region;
    const above = distinct((region.type === "date" ? dates : numbers)(text, region)).filter((each) => min === null || each >= min);
    const within = above.filter((each) => max === null || each <= max);
    if (!within.length) throw new Error(above.length ? `is above ${max}` : `is below ${min}`);
    if (within.length > 1) throw new Error(`may be ${within.join(" or ")}`);
    return within[0];
  }

  // Every value that a cell may have, given the texts of its column.
  function inColumn(text, column) {
    const only = (mark) => column.filter((each) => distinct(meanings(each).map((one) => one.mark)).join("") === mark).length;
    const [points, commas] = [only("."), only(",")];
    const found = meanings(text, points > 4 * commas ? "." : commas > 4 * points ? "," : ".,");
    return isTooLong(text) ? [] : [...new Set((found.length ? found : meanings(text)).map(({ value }) => value))];
  }

  return { parse, inColumn };
})();
