"""The names that sepctl ships, for every processor. libpfm4 is the referee."""
import ctypes
import functools
import json
import os
import re

import pytest

from sep import sepctl

CONTROL_BITS = 0x530000
INTEL, AMD = "GenuineIntel-6-", "AuthenticAMD-"
UNIFORM = ("3C 3F 45 46 3D 47 4F 56 4E 5E 8E 9E A5 A6 55-4 55-7 7D 7E 6A 6C 8C 8D A7 8F CF AD AE "
           "86 96 9C BE AF B6 DD").split()
HYBRID = {**dict.fromkeys("97 9A B7 BA BF AA AC B5 BD CC D5".split(), ["P-core", "E-core"]),
          **dict.fromkeys(["C5", "C6"], ["P-core", "E-core", "LP-core"])}
ZEN = "23-1 23-31 23-71 25-1 25-21 25-11 25-61 25-A0 26-2 26-11 26-44 26-50".split()
REFEREED = {INTEL + model: name for model, name in (
    ("3C", "hsw"), ("3F", "hsw_ep"), ("3D", "bdw"), ("4F", "bdw_ep"), ("5E", "skl"),
    ("55-4", "skx"), ("55-7", "clx"), ("7E", "icl"), ("6A", "icx"), ("8F", "spr"))}
# Where libpfm4 4.13 is at odds with Intel's own files, which the tables follow.
DISPUTED = [r"(hsw|bdw).*::l2_rqsts\.(\w+_hit|l2_pf_miss)",
            r".*::uops_retired\.(total|stall)_cycles",
            r".*::topdown\.\w+_slots", r"ic.::mem_load_misc_retired\.uc",
            r"spr::(arith\.i\w+_active|exe\.amx_busy|int_misc\.unknown_branch_cycles)",
            r"spr::(mem_trans_retired\.store_sample|uops_retired\.ms)"]


@functools.cache
def events_of(processor):
    rows = json.loads(sepctl("events", "--processor", processor, "--format", "json").stdout)["rows"]
    return {row["name"]: row["encodings"] for row in rows if row["origin"] == "vendor's list"}


class Answer(ctypes.Structure):
    _fields_ = [("codes", ctypes.POINTER(ctypes.c_uint64)), ("text", ctypes.c_void_p),
                ("size", ctypes.c_size_t), ("count", ctypes.c_int), ("index", ctypes.c_int)]


@pytest.fixture(scope="module")
def libpfm():
    """Gives the code and extra register of MODEL::NAME, or None."""
    library = ctypes.CDLL("libpfm.so.4")
    os.environ["LIBPFM_ENCODE_INACTIVE"] = "1"
    assert library.pfm_initialize() == 0
    del os.environ["LIBPFM_ENCODE_INACTIVE"]

    def encode(name):
        codes = (ctypes.c_uint64 * 4)()
        answer = Answer(codes=codes, size=ctypes.sizeof(Answer), count=len(codes))
        failed = library.pfm_get_os_event_encoding(name.encode(), 9, 0, ctypes.byref(answer))
        return None if failed else (codes[0] & ~CONTROL_BITS, codes[1])
    return encode


def pair(encoding):
    return int(encoding["code"], 16), int(encoding["extra"], 16)


def test_every_type_of_core_has_names():
    wanted = {**{INTEL + model: [None] for model in UNIFORM}, **{AMD + zen: [None] for zen in ZEN},
              **{INTEL + model: cores for model, cores in HYBRID.items()}}
    for processor, cores in wanted.items():
        events = events_of(processor).values()
        assert all([each["core"] for each in encodings] == cores for encodings in events), processor
        for encodings in zip(*events, strict=True):
            counters = [each["counters"] for each in encodings if not each["lacking"]]
            assert len(counters) > 150 and all(counters), processor
        assert events, processor


@pytest.mark.parametrize("processor", REFEREED)
def test_intels_names_agree_with_libpfm(libpfm, processor):
    model, compared = REFEREED[processor], 0
    for name, (encoding,) in events_of(processor).items():
        event, _, mask = name.partition(".")
        theirs = libpfm(f"{model}::{event}.{mask.replace('.', '_')}".rstrip("."))
        if theirs and not re.fullmatch("|".join(DISPUTED), f"{model}::{name}"):
            assert pair(encoding) == theirs, name
            compared += 1
    assert compared > 200


@pytest.mark.parametrize("zen, model", [
    ("23-31", "amd64_fam17h_zen2"), ("25-1", "amd64_fam19h_zen3"), ("25-11", "amd64_fam19h_zen4")])
def test_amds_names_agree_with_libpfm(libpfm, zen, model):
    """It spells them all differently."""
    for ours, theirs in (("ex_ret_brn_tkn", "retired_taken_branch_instructions"),
                         ("ex_ret_near_ret", "retired_near_returns"),
                         ("ex_div_busy", "div_cycles_busy_count"),
                         ("ls_dispatch.store_dispatch", "ls_dispatch.store_dispatch"),
                         ("ex_tagged_ibs_ops.ibs_tagged_ops_ret",
                          "tagged_ibs_ops.ibs_tagged_ops_ret")):
        assert pair(events_of(AMD + zen)[ours][0]) == libpfm(f"{model}::{theirs}"), ours


@pytest.mark.parametrize("processor, name, said", [
    ("55-4", "L1D_PEND_MISS.PENDING", ["code 0x148, on counter 0, 1, 2, 3\n"]),
    ("3C", "L1D_PEND_MISS.PENDING", ["code 0x148, on counter 2\n"]),
    ("AD", "FRONTEND_RETIRED.L2_MISS:u", ["code 0x3c6 with extra register 0x13"]),
    ("AF", "MEM_UOPS_RETIRED:LOAD_LATENCY_GT_32", ["code 0x5d0 with extra register 0x20"]),
    ("CC", "MEM_LOAD_RETIRED.L1_HIT", ["P-core: code 0x100000001d1", "E-core: lacking"]),
    ("CC", "BR_INST_RETIRED.FAR_BRANCH", ["P-core: code 0x100000000c4"]),
    ("C5", "TOPDOWN_RETIRING.ALL", ["P-core: lacking", "fixed counter 6", "LP-core: lacking"]),
])
def test_counters_and_extra_registers(processor, name, said):
    text = sepctl("events", "--processor", INTEL + processor, name).stdout
    assert all(part in text for part in said), text


def test_an_event_file_outranks_the_table_on_its_own_type_of_core(tmp_path):
    for name, code in (("big", "0x11"), ("small", "0x22"), ("low", "0x33")):
        (tmp_path / name).write_text(json.dumps([{"EventName": "BACLEARS.ANY", "EventCode": code}]))
    (tmp_path / "mapfile.csv").write_text(
        f"{INTEL}C5,V1,/low,hybridcore,0x20,0x2,LowPower_Atom\n"
        f"{INTEL}C5,V1,/small,hybridcore,0x20,0x3,Atom\n"
        f"{INTEL}C5,V1,/big,hybridcore,0x40,0x3,Core\n")
    said = sepctl("events", "--processor", INTEL + "C5", "--event-files", ".", "baclears.any")
    assert re.findall(r"code (\w+)", said.stdout) == ["0x11", "0x22", "0x33"]


@pytest.mark.parametrize("processor", ["", "skylake", INTEL + "01", INTEL + "8F-", INTEL])
def test_an_unknown_processor_is_refused(processor):
    assert "no table for" in sepctl("events", "--processor", processor, status=2).stderr


# What Intel calls some of the presets' events, on one core or another.
INTELS_NAMES = {
    "l2-misses": r"mem_load_(uops_)?retired\.l2_miss|l2_request\.miss",
    "topdown-retiring": r"uops_retired\.(retire_)?slots|topdown_retiring\.all(_p)?",
    "topdown-fe-bound": r"idq_(uops_not_delivered|bubbles)\.core|topdown_fe_bound\.all(_p)?"}


@pytest.mark.parametrize("model", "3F 55-7 6A 8F AD AF DD 97 AA BD C5 CC".split())
def test_the_presets_codes_are_intels(model):
    listed = events_of(INTEL + model)
    for name, pattern in INTELS_NAMES.items():
        (row,) = [row for row in json.loads(sepctl(
            "events", "--processor", INTEL + model, "--format", "json", name).stdout)["rows"]
            if row["name"] == name]
        for core, ours in enumerate(row["encodings"]):
            assert pair(ours) in [pair(theirs[core]) for known, theirs in listed.items()
                                  if re.fullmatch(pattern, known) and not theirs[core]["lacking"]]
