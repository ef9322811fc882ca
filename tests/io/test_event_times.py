"""The times of event logs: their formats, and times that span several columns."""

import io

import pandas as pd
import pytest

import spm

pytestmark = pytest.mark.filterwarnings("ignore::spm.ReadWarning")

TIMES = pd.to_datetime(["2024-03-15 14:30", "2024-02-01 09:00", "2023-12-02 00:00"])


def format_table(times):
    return "User ID;Timestamp;Page\n" + "".join(f"007;{time};NA\n" for time in times)


def format_two_events(names, first, second):
    return f"user;{names};item\nu;{first};a\nu;{second};b\n"


def get_frame_sequence(text):
    frame = pd.read_csv(io.StringIO(text), sep=";")
    return next(spm.SequenceDatabase.from_events(frame).sequences(0))


@pytest.mark.parametrize(
    "time_format",
    [
        "%Y-%m-%dT%H:%M:%S",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y, %H:%M",
        "%d.%m.%y %H.%M",
        "%d-%m-%Y %H:%M",
        "%a %d/%m/%Y %H:%M",
        "%H:%M %d/%m/%Y",
        "%H:%M %b %d, %Y",
        "%d %b %Y %H:%M",
        "%d-%b-%y %H:%M",
        "%B %d, %Y %I:%M %p",
        "%a %b %d %H:%M:%S %Y",
        "%Y%m%d%H%M",
        "%Y%m%dT%H%M%S",
        "%d%m%Y%H%M%S",
        "%Y年%m月%d日 %H:%M",
    ],
)
def test_date_formats(write_file, time_format):
    events = spm.read_events(write_file(format_table(TIMES.strftime(time_format))))
    assert events.to_dict("list") == {"sample": ["007"] * 3, "time": [*TIMES], "item": ["NA"] * 3}


@pytest.mark.parametrize(
    ("times", "ranks"),
    [
        (["10", "9", "9"], [3, 1, 1]),
        (["1,5", "1,25", "10"], [2, 1, 3]),
        (["1700000000000000002", "1700000000000000001"], [2, 1]),
        (["1700000000000000002", "null", " 1700000000000000001"], [2, 1]),
        (["10:00", "9:30"], [2, 1]),
        (["2024-01-01 10:00:00,123", "2024-01-01 10:00:00,045"], [2, 1]),
        (["1.1.2024 10:00:00.000000002", "1.1.2024 10:00:00.000000001"], [2, 1]),
        (["01.02.2024", "02.01.2024"], [2, 1]),
        (["31012024", "01022024"], [1, 2]),
        (["12312023", "1012024"], [1, 2]),
        (["2024-01-31", "30 Jan 2024", "2024-01-30 00:00"], [3, 1, 1]),
        (["2024-01-01 10:00 GMT+2", "Mon Jan 01 2024 09:00 GMT+0000 (UK)"], [1, 2]),
        (["2024-01-01T10:00+02:00", "2024-01-01T09:00Z"], [1, 2]),
        (["2024-01-01 10:00 Asia/Tokyo", "2024-01-01 09:00 UTC"], [1, 2]),
    ],
)
def test_times_sort_by_value(write_file, times, ranks):
    actual = spm.read_events(write_file(format_table(times)))["time"].tolist()
    assert [sum(other < time for other in actual) + 1 for time in actual] == ranks


@pytest.mark.parametrize("times", [[1012000, 1012001], [120100, 130200], [45322, 40101], [202401]])
def test_counters_are_not_compact_dates(write_file, times):
    assert spm.read_events(write_file(format_table(times)))["time"].tolist() == times


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (["01/02/2024", "03/04/2024"], "line 2, column 'Timestamp'.* Set day_first"),
        (["01022024", "03042024"], "day or its month first"),
        (["13/02/2024", "02/14/2024"], "line 3, .*'02/14/2024' has the month first, but 13/02"),
        (["13/02/2024", "31/02/2024"], "'31/02/2024' is not a date"),
        (["2024-13-01", "2024-02-01"], "'2024-13-01' is not a date"),
        (["2024-01-31 25:00"], "invalid time of day"),
        (["13/01/2024", "2024-01-02"], "line 3, .* day and month swapped"),
        (["23:50", "00:10"], "pass midnight"),
        (["987", "1.234"], "thousands separator.* Write the times"),
        (["24-01-31"], "year first or last"),
        (["24.01.31", "24.02.01"], "year first or last"),
        (["24/01/31", "24/02/01"], "year first or last"),
        (["24-Jan-31", "24-Feb-01"], "year first or last"),
        (["31/12/68", "13/01/69"], "line 2, .* either century"),
        (["1704067200000", "1704067260"], "line 2, .* Unix time in another unit"),
        (["23.12.01", "24.01.01"], "year first or last"),
        (["24.01.05", "24.01.06"], "year first or last"),
        (["2024-01-31", "today"], "'today' is not a date"),
        (["2024-01-31", "now"], "'now' is not a date"),
        (["1", "2", "about 3"], "line 4: 'about 3' is not a number"),
        (["2024-01-31", "12"], "'12' is not a date"),
        (["Jan 31 10:00"], "is not a date"),
        (["2024-03-01 10:00 EST"], "time zone 'EST', which is an ambiguous abbreviation"),
        (["2024-10-27 02:30 Europe/Paris"], "daylight-saving transition"),
        (["2024-01-01 10:00+02:00", "2024-01-01 09:00"], "line 3, .* has no time zone"),
    ],
)
def test_errors_give_the_cause(write_file, times, cause):
    with pytest.raises(ValueError, match=cause):
        spm.read_events(write_file(format_table(times)))


def test_options_resolve_the_field_order(write_file):
    path = write_file(format_table(["01/02/03"]))
    options = [{"day_first": True}, {"day_first": False}, {"time_format": "%y/%m/%d"}]
    actual = [str(spm.read_events(path, **option)["time"][0].date()) for option in options]
    assert actual == ["2003-02-01", "2003-01-02", "2001-02-03"]
    with pytest.raises(ValueError, match="'01/02/03' does not match time_format='%Y'"):
        spm.read_events(path, time_format="%Y")


@pytest.mark.parametrize("date", ["2024-03-15", "15.03.2024", "20240315", "15032024", "45366"])
def test_date_and_time_in_two_columns(write_file, date):
    events = spm.read_events(write_file(f"user,date,time,page\nu,{date},14:30,a\n"))
    assert events["time"].tolist() == [TIMES[0]]


@pytest.mark.parametrize(
    ("header", "late", "early", "time"),
    [
        ("date,time", "23:00", "01:00", "time"),
        ("Datum,time", "23:00", "1:00", None),
        ("date,time", "2300", "100", None),
        ("date,time", "23.00", "01.00", None),
        ("order_date,order_time", "11:00 PM", "1:00 AM", None),
        ("first,second", "23:00", "1:00", ["first", "second"]),
    ],
)
def test_a_time_of_day_is_joined_to_its_date(write_file, header, late, early, time):
    path = write_file(
        f"user,{header},page\nu,2024-01-01,{late},a\nu,2024-01-02,{early},b\nu,2024-01-02,NA,c\n"
    )
    with pytest.warns(spm.ReadWarning, match="1 line with no time"):
        times = spm.read_events(path, time=time)["time"]
    assert times.astype(str).tolist() == ["2024-01-01 23:00:00", "2024-01-02 01:00:00"]


@pytest.mark.parametrize(
    ("header", "early", "late"),
    [("ora", "9:00", "11:00"), ("order_time", "900", "1100"), ("event_tm", "1100", "110000")],
)
def test_a_possible_time_of_day_must_be_named(write_file, header, early, late):
    path = write_file(
        format_two_events(f"date;{header}", *(f"20240101;{t}" for t in (early, late)))
    )
    with pytest.raises(ValueError, match=rf"Set time=\['date', '{header}'\], or time='date'"):
        spm.read_events(path)
    first, second = spm.read_events(path, time=["date", header])["time"]
    assert first < second == pd.Timestamp("2024-01-01 11:00")


@pytest.mark.parametrize("header", ["time_spent", "wait_time", "duration", "store_opening_time"])
def test_a_duration_is_not_the_time_of_day(write_file, header):
    text = format_two_events(f"date;{header}", "2024-01-01;00:11", "2024-01-01;00:09")
    assert spm.read_events(write_file(text))["time"].tolist() == [pd.Timestamp("2024-01-01")] * 2


@pytest.mark.parametrize("placeholder", ["1900-01-01", "1970-01-01", "0001-01-01"])
def test_a_placeholder_date_is_missing(write_file, placeholder):
    text = format_table(["2024-01-01", placeholder, "2024-01-02"])
    with pytest.warns(spm.ReadWarning, match="1 line with no time: 3"):
        assert spm.read_events(write_file(text))["time"].dt.year.tolist() == [2024, 2024]
    with pytest.raises(ValueError, match=r"rows 1\..* placeholder"):
        get_frame_sequence(text.replace("NA", "a"))


def test_a_placeholder_date_near_the_other_dates_is_a_date(write_file):
    assert (
        len(spm.read_events(write_file(format_table(["1970-01-01", "1970-01-02", "2024-01-01"]))))
        == 3
    )


def test_an_explicit_date_column_is_used_alone(write_file):
    path = write_file("user,date,time,page\nu,2024-01-01,09:00,a\nu,2024-01-01,10:00,b\n")
    assert spm.read_events(path, time="date")["time"].nunique() == 1


@pytest.mark.parametrize("other", ["birth_date", "signup_date", "position"])
def test_the_date_header_has_priority(write_file, other):
    path = write_file(
        f"user,{other},date,event\np,1950-01-01,2024-01-01,a\np,1950-01-01,2024-01-02,b\n"
    )
    assert spm.read_events(path)["time"].dt.day.tolist() == [1, 2]


@pytest.mark.parametrize(
    "columns",
    [
        ("year;month;day", "2023;12;31", "2024;1;1"),
        ("Year;Month;Day;Hour;Minute", "2024;1;31;9;5", "2024;1;31;10;0"),
        ("year;month;day;time", "2024;1;31;23:00", "2024;2;1;09:00"),
        ("timestamp_utc;day", "2024-01-31 10:00;31", "2024-02-01 10:00;1"),
        ("date;hour", "2024-01-31;9", "2024-01-31;10"),
        ("timestamp;hour;minute", "2024-01-31 23:59;23;59", "2024-02-01 00:01;0;1"),
        ("dt;time", "20240101;23:00", "20240102;09:00"),
        ("date;time;ampm", "2024-01-31;11:00;AM", "2024-01-31;1:00;PM"),
        ("birth_date;seen;time", "1950-03-01;01-Jan-24;23:00", "1950-03-01;02-Jan-24;09:00"),
        ("time;timezone", "2024-01-31 10:00;Asia/Tokyo", "2024-01-31 09:00;UTC"),
        ("date;time;tz", "2024-01-31;10:00;+02:00", "2024-01-31;09:00;-05:00"),
        ("time;utc_offset", "2024-01-31 10:00;2", "2024-01-31 09:00;0"),
        ("time;timezone", "2024-01-31 09:00;EST", "2024-01-31 10:00;EST"),
        ("time;timezone", "2024-01-31 09:00Z;EST", "2024-01-31 10:00Z;CET"),
        ("time_utc;timezone", "2024-01-31 09:00;UTC", "2024-01-31 10:00;Asia/Tokyo"),
        ("date;hour", "2024-01-31 00:00:00;9", "2024-01-31 00:00:00;10"),
        ("date;time", "2024-01-31;1899-12-30 23:00", "2024-02-01;1899-12-30 09:00"),
        ("date;time", "2024-01-31T00:00Z;1899-12-31T23:00Z", "2024-02-01T00:00Z;1899-12-31T09:00Z"),
        ("date", "31012024", "01022024"),
        ("date", "310124", "130224"),
        ("time", "31.01.2024 14.30", "01.02.2024 09.00"),
        ("time", "2024. 01. 31.", "2024. 02. 01."),
        ("time", "31/Jan/2024:14:30:00 +0000", "01/Feb/2024:09:00:00 +0000"),
        ("time", "31JAN2024:14:30:00", "01FEB2024:09:00:00"),
        ("time", "31/Jan/24 2:30 PM", "01/Feb/24 9:00 AM"),
        # The other columns of these are not part of the time.
        ("time;release_date", "1;1999-03-31", "2;1979-05-25"),
        ("time;app_version;code", "1;1.9.0;XYZ-2345", "2;1.10.0;ABC-1234"),
        ("time;day;year;candidate", "1;Mon;1999;Bob", "2;Tue;1979;Al"),
        ("step;hour;minute", "1;23;15", "2;0;45"),
        ("date;hour", "2024-01-05 10:15;10", "2024-01-05 10:45;10"),
        ("date;hour", "1704449700;10", "1704449760;10"),
        ("date;hour;start_time", "2024-01-05;10;10:15", "2024-01-05;10;10:45"),
        ("date;time;am_pm", "2024-01-05;11:45;AM", "2024-01-05;13:45;PM"),
        ("order_date;date_key;time", "2024-01-05;20240105;23:00", "2024-01-06;20240106;09:00"),
        ("timestamp;timestamp_utc", "2024-01-05;2024-01-05", "2024-01-06;2024-01-06"),
        ("created_at;position", "2024-01-31;100", "2024-02-01;101"),
        ("date;created_at", "2024-01-01;2025-01-01 11:00", "2024-01-02;2025-01-01 10:00"),
        ("time;step", "5;1", "30;2"),
        ("date", "31/12/22", "31/12/23"),
        ("date", "15.03.22", "15.06.23"),
    ],
)
def test_files_and_frames_give_the_true_order(write_file, columns):
    text = format_two_events(*columns)
    first, second = spm.read_events(write_file(text))["time"]
    assert first < second
    assert get_frame_sequence(text) == (("a",), ("b",))


@pytest.mark.parametrize(
    "columns",
    [
        ("Datum;time", "01.01.2024;23.00", "02.01.2024;09.00"),
        ("visit_date;time", "01-Jan-24;2300", "02-Jan-24;0900"),
        ("time", "12.2023", "01.2024"),
    ],
)
def test_dates_that_look_like_numbers(write_file, columns):
    first, second = spm.read_events(write_file(format_two_events(*columns)))["time"]
    assert first < second


@pytest.mark.parametrize(
    "columns",
    [
        ("created_at;position", "2024-01-31;3", "2024-02-01;1"),
        ("created_at;position", "2024-01-31 10:00;1", "2024-02-01 10:00;1"),
        ("date;time", "2024-01-01;230000", "2024-01-02;90000"),
        ("date;time", "45322;0.75", "45323;0.25"),
        ("month;day", "1;31", "2;1"),
        ("step;time", "1;30", "2;5"),
        ("created_at;date", "2024-01-01 10:00;2024-01-01", "2024-01-01 11:00;2024-01-01"),
        ("order_timestamp;order_date", "1704103200000;20240101", "1704103300000;20240101"),
    ],
)
def test_an_inferred_time_that_contradicts_the_dates_is_rejected(write_file, columns):
    path = write_file(format_two_events(*columns))
    with pytest.raises(ValueError, match=r"different orders\. Set time"):
        spm.read_events(path)
    first, second = spm.read_events(path, time=columns[0].split(";")[0])["time"]
    assert first < second


@pytest.mark.parametrize(
    ("zones", "cause"), [(["EST", "CET"], "time zone 'EST'"), (["UTC", ""], "has no time zone")]
)
def test_an_unusable_time_zone_column_is_rejected(write_file, zones, cause):
    text = format_two_events("time;timezone", *(f"2024-01-31 10:00;{zone}" for zone in zones))
    with pytest.raises(ValueError, match=cause):
        spm.read_events(write_file(text))
    with pytest.raises(ValueError, match=cause):
        get_frame_sequence(text)
