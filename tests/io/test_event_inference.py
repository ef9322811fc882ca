"""Logs whose headers or cells do not state the role or the order directly."""

import pytest

import spm
from spm.io._source import open_source
from spm.io.summary import _infer_kind


@pytest.fixture
def read_log(write_file):
    return lambda text: spm.read_events(write_file(text.replace(" / ", "\n") + "\n"))


@pytest.mark.parametrize(
    "text",
    [
        "user,when,page / 1,2024-01-02,b / 1,2024-01-01,a",
        "user,timestamp,category / 1,2,b / 1,1,a",
        "order_id,timestamp,activity / 1,2,b / 1,1,a",
        "user,signup_date,event_ts,event / 1,2020-01-01,2,b / 1,2020-01-01,1,a",
        "user,step,updated_at,event / 1,2,2024-01-01,b / 1,1,2024-01-02,a",
        "user,ship_date,created_at,event / 1,20240102,,b / 1,20240101,,a",
        "user,timezone,time,event / 1,2024-01-01,11:00,b / 1,2024-01-01,10:00,a",
        "user,date,item / 1,2024.10,b / 1,2024.9,a",
        "user,time,offset,item / 1,2024-01-01 09:00,+00:00,b / 1,2024-01-01 10:00,+05:00,a",
        "user,time,offset,item / 1,2024-01-01 10:00,3,b / 1,2024-01-01 09:00,-9,a",
        "user,time,local_tz,item / 1,2024-01-01 09:00,UTC,b / 1,2024-01-01 10:00,Asia/Tokyo,a",
        "user,time,user_tz,item / 1,2024-03-31 02:30,Europe/Paris,b"
        " / 1,2024-03-31 01:00,Europe/Paris,a",
        "user,time,timezone,item / 1,2024-01-02,EST,b / 1,2024-01-01,EST,a / 2,2024-01-01,,a",
    ],
)
@pytest.mark.filterwarnings("ignore:.*the only remaining column")
def test_events_are_in_their_true_order(read_log, text):
    db = spm.SequenceDatabase.from_events(read_log(text))
    assert next(db.sequences(0)) == (("a",), ("b",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,timestamp,price / 1,1,9.5 / 1,2,3", "which column is the item"),
        ("cost,timestamp,activity / 50,1,a / 10,2,b", "which column is the sample"),
        ("user,dob,page / 1,1990-01-01,a / 1,1990-01-01,b", "which column is the time"),
        (
            "user,signup_date,created_at,event / 1,2020-01-01,2024-01-02,b"
            " / 1,2020-01-01,2024-01-01,a",
            "different orders",
        ),
        ("user,position,clicked_at,page / 1,1,2024-01-02,b / 1,5,2024-01-01,a", "different orders"),
        ("patient,session,time,item / p,1,1,a / q,1,2,b / p,2,3,b", "same 'session' occurs"),
        ("user,session,time,item / u,morning,1,a / v,morning,2,b", "same 'session' occurs"),
        ("user,seq_id,time,item / u,1,1,a / u,2,2,b / v,1,1,a", "same 'seq_id' occurs"),
        ("user,date,item / 1,31.01,a / 1,01.02,b", "is not a date"),
        ("user,time,item / 1,1.70407E+12,a / 1,1.70407E+12,b", "lost digits"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*as the sample")
def test_an_uncertain_role_or_order_is_an_error(read_log, text, message):
    with pytest.raises(ValueError, match=message):
        read_log(text)


def test_several_item_columns_are_rejected(write_file):
    with pytest.raises(ValueError, match="must name exactly one column"):
        spm.read_events(write_file("user,time,a,b\nu,1,x,y\n"), item=["a", "b"])


@pytest.mark.parametrize(("second_id", "is_event_log"), [(1, True), (2, False)])
def test_a_table_of_patients_and_days_is_not_a_gene_matrix(write_file, second_id, is_event_log):
    path = write_file(f"patient_id,day,icd_code\n1,1,250\n{second_id},5,401\n")
    assert (_infer_kind(open_source(path)) == "events") == is_event_log


def test_web_log_codes_are_missing_as_sample_ids_but_not_as_items(read_log):
    with pytest.warns(spm.ReadWarning, match="2 lines with no sample id"):
        events = read_log("user,time,item / u,1,(not set) / -,1,a / (not set),1,a / u,2,-")
    assert events["item"].tolist() == ["(not set)", "-"]


def test_a_zero_date_is_missing(read_log):
    with pytest.warns(spm.ReadWarning, match="1 line with no time"):
        events = read_log("user,time,item / 1,0000-00-00 00:00:00,a / 1,2024-01-01 10:00:00,b")
    assert events["item"].tolist() == ["b"]
