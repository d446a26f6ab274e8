import pytest

from capsserve import CapsserveError
from capsserve.reading.template import parse_region, parse_template
from capsserve.reading.values import parse_value
from tests.images.pages import blank, codes, scanned, signed

INTEGER, DECIMAL, COMMA = {"type": "integer"}, {"type": "decimal"}, {"type": "decimal", "decimal_mark": ","}
DATE = {"type": "date", "format": "%d/%m/%Y"}


def region(**keys):
    return {"name": "field", "box": [0, 0, 10**4, 200]} | keys


@pytest.mark.parametrize(
    ("keys", "text", "value"),
    [
        (INTEGER, "007", 7),
        (INTEGER, "-12", -12),
        (INTEGER, "$1,200", 1200),
        (INTEGER, "12.00", 12),
        (INTEGER, "45.", 45),
        (INTEGER | {"min": 0, "max": 100}, "100", 100),
        (DECIMAL, "$5,085.50", 5085.5),
        (DECIMAL, ".5", 0.5),
        (DECIMAL, "-$3", -3.0),
        (DECIMAL, "7.5%", 7.5),
        (COMMA, "1.234,56€", 1234.56),
        (COMMA, "20,-", 20.0),
        (DATE, "05/10/2026", "2026-10-05"),
        (DATE, "5.1.2026", "2026-01-05"),
        (DATE, "05102026", "2026-10-05"),
        (DATE | {"format": "%m%d%y"}, "10/05/26", "2026-10-05"),
        ({"type": "date"}, "2026-10-05", "2026-10-05"),
    ],
)
def test_text_becomes_its_value(keys, text, value):
    parsed = parse_value(text, parse_region(region(**keys)))
    assert (parsed, type(parsed)) == (value, type(value))


@pytest.mark.parametrize(
    ("keys", "text", "cause"),
    [
        (INTEGER, "6.5", "not a whole number"),
        (INTEGER, "1" * 16, "more than the 15 digits"),
        (INTEGER | {"max": 10}, "11", "above 10"),
        (DECIMAL | {"min": 0}, "-1", "below 0"),
        (DECIMAL | {"decimal_mark": "."}, "6,5", "decimal mark is '.'"),
        (DECIMAL, "12.000", "may be"),
        (DECIMAL, "45.00-", "may be"),
        (DECIMAL | {"decimals": 2}, "4.5", "2 decimals"),
        (DECIMAL, "1.2.3", "not a number"),
        (DECIMAL, "-", "not a number"),
        (COMMA, "6.5", "decimal mark is ','"),
        (DATE, "31/02/2026", "not a date"),
        (DATE, "1112026", "not a date"),
        (DATE | {"max": "2026-12-31"}, "01/01/2027", "above 2026-12-31"),
    ],
)
def test_text_that_does_not_fit_says_why(keys, text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_value(text, parse_region(region(**keys)))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (INTEGER | {"digits": "row"}, "leave digits out"),
        ({"min": 0}, "need a type"),
        (INTEGER | {"format": "%d%m%Y"}, "for the type date"),
        (DATE | {"format": "DD/MM"}, "as in DD/MM/YYYY"),
        (DATE | {"format": "%d/%d/%Y"}, "once each"),
        (DATE | {"min": 2026}, "2026-01-31"),
        (INTEGER | {"min": "2026-01-01"}, "must be numbers"),
        (INTEGER | {"min": 5, "max": 1}, "above the max"),
    ],
)
def test_keys_that_contradict_the_type_are_refused(keys, cause):
    with pytest.raises(CapsserveError, match=cause):
        parse_template({"regions": [region(**keys)]})


@pytest.mark.parametrize(
    ("keys", "text", "value"),
    [
        (INTEGER, "12.000", 12000),
        (INTEGER, "(309)", -309),
        (DECIMAL, "2½", 2.5),
        (DECIMAL, "20.-", 20),
        (DECIMAL, "6,5", 6.5),
        (DECIMAL, "0,500", 0.5),
        (DECIMAL | {"decimals": 2}, "1250", 12.5),
        (DATE | {"format": "DD/MM/YY"}, "14/03/58", "1958-03-14"),
        (DATE | {"format": "DD/MM/YY", "min": "2000-01-01", "max": "2099-01-01"}, "14/03/58", "2058-03-14"),
    ],
)
def test_a_text_that_can_mean_only_one_thing_has_that_value(keys, text, value):
    assert parse_value(text, parse_region(region(**keys))) == value


def test_fractional_coordinates_are_rounded():
    template = parse_template({"page_size": [99.6, 50.2], "regions": [region(box=[0.4, 10.6, 30.0, 20.5001])]})
    assert (template.page_size, template.regions[0].box) == ((100, 50), (0, 11, 30, 21))


def test_a_typed_field_has_its_value_or_a_warning_and_is_never_forced(load):
    def read(page, **keys):
        field = (
            load("digits").predict(scanned(page), template={"regions": [region(**keys)]}).to_dict()["fields"]["field"]
        )
        return field["text"], field["value"], [warning["code"] for warning in field["warnings"]]

    assert read(signed("-4.08"), **DECIMAL) == ("-4.08", -4.08, [])
    assert read(signed("-4.08"), **INTEGER) == ("-4.08", None, ["invalid_value"])
    assert read(signed("27"), **INTEGER, max=10) == ("27", None, ["invalid_value"])
    assert read(blank(300, 110), **DATE) == ("", None, [])


def test_an_invalid_value_is_doubtful(load):
    prediction = load("digits").predict(scanned(signed("27")), template={"regions": [region(**DATE)]})
    assert (codes(prediction), prediction.confidence) == (["invalid_value"], 0.3)
