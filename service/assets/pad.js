// A canvas to draw on with a mouse, a finger or the keyboard. It also previews a photo.

const STROKE_WIDTH = 20;
const KEY_STEP = 28;
const MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class Pad {
  #context;
  #pen;
  #boxes;
  #pointer = null;
  #photo = null;
  #onDrawn;
  #onCleared;

  constructor(canvas, penMarker, boxLayer, onDrawn, onCleared) {
    this.canvas = canvas;
    this.#context = canvas.getContext("2d");
    this.#pen = { marker: penMarker, x: canvas.width / 2, y: canvas.height / 2, down: false };
    this.#boxes = boxLayer;
    this.#onDrawn = onDrawn;
    this.#onCleared = onCleared;
    canvas.addEventListener("pointerdown", (event) => this.#press(event));
    canvas.addEventListener("pointermove", (event) => this.#drag(event));
    canvas.addEventListener("lostpointercapture", (event) => this.#release(event));
    // Otherwise a fast stroke counts as a fling, and the browser spends the next tap on stopping it.
    canvas.addEventListener("touchmove", (event) => this.#pointer && event.preventDefault(), { passive: false });
    canvas.addEventListener("keydown", (event) => this.#type(event));
    canvas.addEventListener("focus", () => this.#placeMarker(canvas.matches(":focus-visible")));
    canvas.addEventListener("blur", () => this.#placeMarker(false));
    this.clear();
  }

  clear() {
    this.#photo = null;
    this.#pointer = null;
    this.#pen.down = false;
    this.outline([]);
    this.#context.fillStyle = "#fff";
    this.#context.fillRect(0, 0, this.canvas.width, this.canvas.height);
  }

  toFile() {
    return new Promise((resolve) => this.canvas.toBlob((blob) => resolve(new File([blob], "drawing.png"))));
  }

  async showPhoto(file) {
    this.clear();
    const photo = (this.#photo = {});
    // Most browsers cannot show HEIC or TIFF, which the server reads all the same.
    const bitmap = await createImageBitmap(file).catch(() => null);
    if (photo !== this.#photo) return;
    const { width, height } = this.canvas;
    if (!bitmap) {
      Object.assign(this.#context, { fillStyle: "#5b5e68", font: "28px system-ui", textAlign: "center" });
      this.#context.fillText("This browser cannot preview the file.", width / 2, height / 2, width - 32);
      return;
    }
    photo.scale = Math.min(width / bitmap.width, height / bitmap.height);
    photo.left = (width - bitmap.width * photo.scale) / 2;
    photo.top = (height - bitmap.height * photo.scale) / 2;
    this.#context.drawImage(bitmap, photo.left, photo.top, width - 2 * photo.left, height - 2 * photo.top);
    bitmap.close();
  }

  // Mark where the writing was found. The marks lie over the canvas, because a drawing may be sent again.
  outline(boxes) {
    const { scale, left, top } = this.#photo ?? { scale: 1, left: 0, top: 0 };
    const share = (pixels) => `${(100 * pixels) / this.canvas.width}%`;
    const marks = (scale ? boxes : []).map(([x, y, width, height]) => {
      const mark = document.createElement("div");
      Object.assign(mark.style, {
        left: share(left + x * scale),
        top: share(top + y * scale),
        width: share(width * scale),
        height: share(height * scale),
      });
      return mark;
    });
    this.#boxes.replaceChildren(...marks);
  }

  #press(event) {
    if (this.#pointer || event.button !== 0) return;
    if (this.#photo) this.clear();
    this.canvas.setPointerCapture(event.pointerId);
    this.#pointer = { id: event.pointerId, ...this.#position(event) };
    this.#line(this.#pointer, this.#pointer);
  }

  #drag(event) {
    if (event.pointerId !== this.#pointer?.id) return;
    const position = this.#position(event);
    this.#line(this.#pointer, position);
    Object.assign(this.#pointer, position);
  }

  #release(event) {
    if (event.pointerId !== this.#pointer?.id) return;
    this.#pointer = null;
    this.#onDrawn();
  }

  #type(event) {
    const pen = this.#pen;
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key in MOVES) {
      const from = { x: pen.x, y: pen.y };
      pen.x = Math.min(Math.max(pen.x + KEY_STEP * MOVES[event.key][0], 0), this.canvas.width);
      pen.y = Math.min(Math.max(pen.y + KEY_STEP * MOVES[event.key][1], 0), this.canvas.height);
      if (pen.down) this.#line(from, pen);
    } else if (event.key === " " || event.key === "Enter") {
      const lowering = !pen.down;
      if (lowering) this.#line(pen, pen);
      else this.#onDrawn();
      pen.down = lowering;
    } else if (event.key === "Delete" || event.key === "Backspace") {
      this.clear();
      this.#onCleared();
    } else {
      return;
    }
    event.preventDefault();
    this.#placeMarker(true);
  }

  #placeMarker(visible) {
    const { marker, x, y, down } = this.#pen;
    marker.hidden = !visible;
    marker.classList.toggle("down", down);
    marker.style.left = `${(100 * x) / this.canvas.width}%`;
    marker.style.top = `${(100 * y) / this.canvas.height}%`;
  }

  #position(event) {
    const box = this.canvas.getBoundingClientRect();
    return {
      x: ((event.clientX - box.left) * this.canvas.width) / box.width,
      y: ((event.clientY - box.top) * this.canvas.height) / box.height,
    };
  }

  #line(from, to) {
    if (this.#photo) this.clear();
    Object.assign(this.#context, { strokeStyle: "#111", lineWidth: STROKE_WIDTH, lineCap: "round" });
    this.#context.beginPath();
    this.#context.moveTo(from.x, from.y);
    this.#context.lineTo(to.x + 0.01, to.y); // Some browsers draw nothing for a line of no length.
    this.#context.stroke();
  }
}
