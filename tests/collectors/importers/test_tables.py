import gzip
import json
import random
from datetime import UTC, datetime

import pytest

from pacekeeper.collectors.importers import source
from pacekeeper.collectors.importers.files import read_paths
from pacekeeper.collectors.importers.quantities import unit_of
from pacekeeper.collectors.importers.reading import Options
from pacekeeper.collectors.importers.result_columns import EPOCH, MICROSECOND, NO_TIME

LONG = """commit,probe,metric,value,unit,machine,date
3f2a1c9,gpt,step_time,120.5,ms,h100,2025-03-04
3f2a1c9,gpt,throughput,12345.5,samples/s,h100,2025-03-04
9b7d0e4,résnet,latency,950,µs,h100,2025-03-24
"""
FIGURES = [
    ("3f2a1c9", "gpt", "step_time", 0.1205, "s", "2025-03-04"),
    ("3f2a1c9", "gpt", "throughput", 12345.5, "samples/s", "2025-03-04"),
    ("9b7d0e4", "résnet", "latency", 0.00095, "s", "2025-03-24"),
]
OBJECTS = [
    dict(zip(LONG.split()[0].split(","), row.split(","), strict=True)) for row in LONG.split()[1:]
]
JSON_LINES = "".join(json.dumps({**o, "value": float(o["value"])}) + "\n" for o in OBJECTS)
SEMICOLONS = LONG.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    def reading(content, **options):
        path = tmp_path / "file"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        (only,) = read_paths([path], Options(**options), tmp_path / "store")
        return only

    return reading


def rows(reading):
    assert not reading.refusal
    (found,) = reading.found
    days = [
        None if time == NO_TIME else f"{EPOCH + time * MICROSECOND:%Y-%m-%d}"
        for time in found.times.tolist()
    ]
    return [
        (
            found.commits[n],
            found.probes[n],
            found.series[n].metric,
            v,
            found.series[n].unit,
            days[n],
        )
        for n, v in enumerate(found.values.tolist())
    ]


def skipped(reading):
    return "; ".join(f"{n} {noun}: {why}" for (noun, why), n in reading.remarks.skipped.items())


def one_value(*cells, separator=","):
    lines = [
        f'c{n},p,step_time,"{cell}",s'.replace(",", separator, 3) for n, cell in enumerate(cells)
    ]
    header = "commit,probe,metric,value,unit".replace(",", separator)
    return "\n".join([header, *(line[:-2] + f"{separator}s" for line in lines)])


SAVED = {
    "clean": LONG,
    "tabs": LONG.replace(",", "\t"),
    "bars": LONG.replace(",", " | "),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands": SEMICOLONS.replace(".", ",").replace("12345", "12.345"),
    "quoted thousands": LONG.replace("12345.5", '"12,345.5"'),
    "capitals": LONG.replace("commit,probe,metric,value", "Commit SHA,PROBE,Metric,Value"),
    "metric in words": LONG.replace("step_time", "Step Time"),
    "title": f"Nightly results,,,,,,\nExported,2025-04-01,,,,,\n\n{LONG}",
    "separator line": f"sep=;\n{SEMICOLONS}",
    "empty rows": LONG.replace("\n", "\n\n,,,,,,\n"),
    "empty columns": "".join(f",{line},,\n" for line in LONG.split()),
    "header again": LONG.replace("9b7d0e4", LONG.split()[0] + "\n9b7d0e4"),
    "comment and total": f"{LONG}# by hand\nTotal,,step_time,3,ms,,\n",
    "mark and CRLF": "\ufeff" + LONG.replace("\n", "\r\n"),
    "CR": LONG.replace("\n", "\r"),
    "UTF-16": LONG.replace(",", "\t").encode("utf-16"),
    "Windows": LONG.encode("cp1252"),
    "accent apart": LONG.replace("é", "e\u0301"),
    "full-width digits": LONG.replace("120.5", "\uff11\uff12\uff10\uff0e\uff15"),
    "colours": LONG.replace("120.5", "\x1b[32m120.5\x1b[0m"),
    "gzip": gzip.compress(LONG.encode()),
    "days first": LONG.replace("2025-03-04", "04/03/2025").replace("2025-03-24", "24/03/2025"),
    "months first": LONG.replace("2025-03-04", "3/4/25 1:00 PM").replace("2025-03-24", "3/24/25"),
    "named months": LONG.replace("2025-03-04", "4 Mar 2025").replace("2025-03-24", "24-Mar-25"),
    "counts": LONG.replace("2025-03-04", "1741046400").replace("2025-03-24", "1742774400000"),
    "unit in the cell": LONG.replace("120.5,ms", "120.5 ms,"),
    "JSON Lines": JSON_LINES,
    "JSON list": json.dumps(OBJECTS, indent=1),
}


@pytest.mark.parametrize("how", SAVED)
def test_table_gives_the_same_figures_however_it_was_saved(read, how):
    assert rows(read(SAVED[how])) == FIGURES


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_text_is_the_same_wherever_a_block_ends(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(source, "_BLOCK", 32)
    for padding in range(32):
        text = "x" * 64 + "\n€ é\n" + "x" * padding + "µs € résumé\n" * 9
        (tmp_path / "file").write_text(text, encoding, newline="\r\n")
        assert source.Source(tmp_path / "file").text() == text


@pytest.mark.parametrize(
    ("data", "text"),
    [
        ("5 µs\n50%|██".encode()[:-1] + b"\n", "5 µs\n50%|█\ufffd\n"),
        ("5 µs\n".encode("utf-16")[:-1], "5 µs"),
        ("café".encode("cp1252"), "café"),
        (b"\xff\xfe", ""),
    ],
)
def test_damaged_character_or_tiny_file_does_not_change_the_encoding(tmp_path, data, text):
    (tmp_path / "file").write_bytes(data)
    assert source.Source(tmp_path / "file").text() == text


@pytest.mark.parametrize(
    ("cell", "time"),
    [
        ("31/12/99", "1999-12-31 00:00"),
        ("45000.25", "2023-03-15 06:00"),
        ("20250304", "2025-03-04 00:00"),
        ("2025/03/04 12:30 AM", "2025-03-04 00:30"),
        ("04.03.2025 13:30", "2025-03-04 13:30"),
        ("Mar 4 25", "2025-03-04 00:00"),
        ("March 4th, 2025 1:30 pm", "2025-03-04 13:30"),
        ("Tue Mar 4 10:00:00 2025 +0100", "2025-03-04 09:00"),
        ("Tue, 04 Mar 2025 10:00:00 EST", "2025-03-04 15:00"),
        ("Tue Mar 04 2025 10:00:00 GMT+0100", "2025-03-04 09:00"),
    ],
)
def test_date_is_read_as_it_was_meant(read, cell, time):
    (found,) = read(f'commit,date,time_s\na,"{cell}",1\n').found
    assert f"{EPOCH + int(found.times[0]) * MICROSECOND:%Y-%m-%d %H:%M}" == time


@pytest.mark.parametrize(
    "cells", [["March 2025"], ["12:30"], ["7"], ["24/03/2025", "03/24/2025"], ["Tue, 04/03/2025"]]
)
def test_date_that_would_be_a_guess_is_refused(read, cells):
    lines = [f'c{n},"{cell}",1' for n, cell in enumerate(cells)]
    assert "--date-format" in read("\n".join(["commit,date,time_s", *lines])).refusal


def test_wide_table_takes_units_from_its_header_and_names_the_columns_without_one(read):
    text = "rev,model,Step time (ms),images_per_sec,load_us,batch\nabc1234,vit,50,640,7,32\n"
    reading = read(text)
    assert [row[2:5] for row in rows(reading)] == [
        ("step_time", 0.05, "s"),
        ("throughput", 640, "samples/s"),
        ("load", 7e-6, "s"),
    ]
    assert "no unit for batch. Give --unit batch=UNIT" in skipped(reading)


def test_long_table_of_distinct_texts_is_read_like_a_short_one(read):
    text = "commit,time_s\n" + "".join(f"c{n % 900},{n}\n" for n in range(1200))
    reading = read(text)
    assert [(row[0], row[3]) for row in rows(reading)] == [(f"c{n % 900}", n) for n in range(1200)]
    assert len(reading.found[0].commits.values) == 900


def test_options_name_columns_units_and_directions(read):
    text = 'kernel,mode,n,config,p50,p80,score\nnorm,fwd,1024,"{""B"": 8}",0.25,0.3,71\n'
    columns = {"probe": ("kernel", "mode"), "param": ("n", "config"), "value": ("P50", "score")}
    reading = read(text, columns=columns, units={"p50": "ms"}, directions={"score": "higher"})
    assert [row[1:5] for row in rows(reading)] == [
        ("norm/fwd", "p50", 0.00025, "s"),
        ("norm/fwd", "score", 71, ""),
    ]
    series = reading.found[0].series.values
    assert [each.better for each in series] == ["lower", "higher"]
    assert series[0].params == {"n": 1024, "B": 8}
    assert "no use for p80" in skipped(reading)


def test_keys_of_json_lines_may_come_and_go_and_a_cut_line_is_named(read):
    text = (
        '{"commit": "a", "timing": {"step_ms": 5}, "loss": NaN}\n'
        '{"commit": "b", "tokens_per_second": 9, "timing": null}\n'
        '{"commit": "c", "timing": {"step_ms": 7'
    )
    reading = read(text)
    assert [(row[0], *row[2:4]) for row in rows(reading)] == [
        ("a", "timing.step", 0.005),
        ("b", "token_throughput", 9),
    ]
    assert reading.remarks.first_lines == {("line", "not a whole JSON object"): 3}


def test_guard_against_formulas_is_taken_off_and_params_are_read(read):
    text = "commit,probe,metric,value,unit,params\n"
    text += 'a,\'=sum,step_time,1,s,{}\na,\'tis,step_time,1,s,"{""world_size"": 8}"\n'
    reading = read(text)
    assert [row[1] for row in rows(reading)] == ["=sum", "'tis"]
    assert [each.params for each in reading.found[0].series.values] == [{}, {"world_size": 8}]


def test_cell_without_a_number_is_skipped_with_its_line(read):
    reading = read("Title\n" + one_value("1", "#DIV/0!", "nan", "1_0", "4"))
    assert [row[3] for row in rows(reading)] == [1, 4]
    assert reading.remarks.skipped["cell", "no number under value"] == 3
    assert reading.remarks.first_lines["cell", "no number under value"] == 4


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (one_value("1,234"), "--decimal"),
        (one_value("1.234", separator=";"), "--decimal"),
        (one_value("1,5", "2.5"), "Line 3 has '2.5'"),
        (LONG.replace("120.5", "120,5"), "Line 2 has 8 cells"),
        (LONG.replace("gpt,step", '"gpt,step'), "line 2 is never closed"),
        (LONG.replace(",2025-03-04", ',"2025-03-04', 1), "line 2 is never closed"),
        (LONG.replace("2025-03-04", "04/03/2025").replace("2025-03-24", ""), "--date-format"),
        (LONG.replace("9b7d0e4", "1.23E+45"), "spreadsheet"),
        ("commit,step_time\nabc1234,50\n", "--unit step_time=UNIT"),
        ("commit,probe,metric,value,unit\na,p,score,5,points\n", "--better score=higher"),
        ("commit,metric,unit,p50,p90\na,time,ms,1,2\n", "--value-column"),
        ("commit,dtype,time_ms\na,fp16,1.5\na,fp32,2.5\n", "differ in dtype"),
        ("name,time_ms\ngpt,1.5\ngpt,2.5\n", "--commit-column"),
        ("commit,time_ms,time (s)\na,1,2\n", "both hold time"),
        ("commit,size\na,7B\nb,70B\n", "--unit size=UNIT"),
        ("commit,n,value\na,1,01:35\n", "a duration such as 0:01:35, under value"),
        ("step,loss\n1,2.5\n2,2.25\n", "no timings"),
        (LONG.split()[0], "no timings"),
        ("", "no timings"),
        (gzip.compress(LONG.encode())[:-12], "cut short"),
    ],
)
def test_what_is_ambiguous_or_broken_is_refused_with_the_way_out(read, content, says):
    assert says in read(content).refusal


def test_size_in_b_is_bytes_where_it_is_too_large_for_billions_or_an_option_says_so(read):
    assert [row[3:5] for row in rows(read("commit,size (B)\na,8\nb,65536\n"))] == [
        (8, "B"),
        (65536, "B"),
    ]
    assert rows(read("commit,size (B)\na,8\n", units={"size (b)": "B"}))[0][3:5] == (8, "B")


def test_options_settle_what_is_ambiguous(read):
    assert rows(read(one_value("1,234"), decimal=","))[0][3] == 1.234
    assert rows(read(one_value("1,234"), decimal="."))[0][3] == 1234
    dated = read("commit,date,time_s\na,01/02/2025,1\n", date_format="%m/%d/%Y")
    assert EPOCH + int(dated.found[0].times[0]) * MICROSECOND == datetime(2025, 1, 2, tzinfo=UTC)
    repeats = read("commit,dtype,time_s\na,x,1\na,y,2\n", columns={"ignore": ("dtype",)})
    assert len(rows(repeats)) == 2


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("ns/iter", ("s", 1e-9, "lower")),
        ("GiB/s", ("B/s", 2**30, "higher")),
        ("Gbps", ("B/s", 1.25e8, "higher")),
        ("img/sec", ("samples/s", 1, "higher")),
        ("tokens per minute", ("tokens/s", 1 / 60, "higher")),
        ("ms/token", ("s/token", 1e-3, "lower")),
        ("%", ("%", 1, None)),
    ],
)
def test_unit_is_scaled_and_a_rate_stays_a_rate(text, unit):
    assert unit_of(text) == unit


def test_limits_refuse_long_lines_deep_nesting_and_tight_packing(read, monkeypatch):
    assert "nested more than 100" in read('{"a":' * 5000 + "1" + "}" * 5000).refusal
    assert "5,000 columns" in read(json.dumps(dict.fromkeys(range(5001), 1))).refusal
    monkeypatch.setattr(source, "_UNCHECKED_GZIP_SIZE", 1 << 16)
    assert "500 times its size" in read(gzip.compress(b"0" * (4 << 20))).refusal
    monkeypatch.setattr(source, "LONGEST_LINE", 1 << 20)
    assert "line of more than 1 MiB" in read(LONG + "x" * (3 << 20)).refusal
    monkeypatch.setattr(source, "LARGEST_FILE", 64)
    assert "more than 64 B" in read(LONG).refusal


def spoilt(rng):
    pieces = [b'"', b",", b";", b"\n", b"\0", b"\xff", b"{", b"}", b"1e999", b"-", b"\\ud800", b"."]
    pieces += [b"9" * 30, b"null", b"[]", b"/", b"'", "²٣".encode(), b"params", b"#", b"\t", b" "]
    content = rng.choice(list(SAVED.values()))
    data = bytearray(content if isinstance(content, bytes) else content.encode())
    for _ in range(rng.randint(1, 6)):
        start = rng.randrange(len(data) + 1)
        data[start : start + rng.choice((0, 0, 1, 3, 20))] = rng.choice([*pieces, rng.randbytes(2)])
    return bytes(data) if rng.random() < 0.95 else rng.randbytes(rng.randrange(200))


def test_any_bytes_give_runs_or_a_clear_refusal(desk):
    rng = random.Random(8)
    for number in range(150):
        desk.write(f"files/{number}", spoilt(rng))
    output = desk.run("import", "files", "--verbose", status=2)
    assert "bug in Pacekeeper" not in output
    assert all(
        f"files/{number}:" in output or f"files/{number} is" in output for number in range(150)
    )
    assert len(desk.values()) > 20
    assert "left out" not in desk.run("changes")


@pytest.mark.parametrize(
    ("column", "figure"),
    [
        ("train/samples_per_second", ("throughput", 8, "samples/s")),
        ("perf/tokens_per_sec", ("perf/tokens_per_sec", 8, "tokens/s")),
        ("tokens_per_sec_per_gpu", ("tokens_per_sec_per_gpu", 8, "tokens/s/gpu")),
        ("time_per_sample_s", ("time_per_sample", 8, "s")),
        ("memory (Mebibytes)", ("memory", 8 << 20, "B")),
        ("requests_sec", None),
        ("time/s", None),
        ("std_ms", None),
        ("size (B)", None),
        ("peak memory size (B)", ("peak memory size", 8, "B")),
        ("ssim_ms", None),
        ("val mIoU (ms)", None),
        ("loss_ms", ("loss", 0.008, "s")),
        ("rewards/min", None),
        ("num_tokens/min", None),
        ("weights/h", None),
        ("tokens/min", ("token_throughput", pytest.approx(8 / 60), "tokens/s")),
        ("requests/min", ("requests/min", pytest.approx(8 / 60), "requests/s")),
        ("episodes_per_min", ("episodes_per_min", pytest.approx(8 / 60), "episodes/s")),
        ("elapsed_h", ("elapsed", 8 * 3600, "s")),
        ("img_h", None),
        ("loss_time_s", ("loss_time", 8, "s")),
        ("metrics/mAP50-95(B)", None),
        ("weights (B)", None),
        ("bbox_mAP_s", None),
        ("val_loss (min)", None),
        ("GPU(s)", None),
        ("eta_seconds", None),
        ("tokens_per_sec__MAX", None),
    ],
)
def test_a_name_never_makes_a_time_of_a_rate_nor_a_measure_of_a_spread(read, column, figure):
    found = [row[2:5] for row in rows(read(f",commit,load_s,{column}\n0,abc1234,1,8\n"))]
    assert found == [("load", 1, "s"), *([figure] if figure else [])]
