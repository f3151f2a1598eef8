"""The commits of the series that change how a page is found."""

from pin_bench.patching import seam
from pin_bench.patching.known import require_upstream
from pin_bench.patching.materials import Materials
from pin_bench.patching.tree import BUFFER, BUFMGR, Draft

ACTIVITY = "src/backend/utils/activity"
MODULES = "src/test/modules"
TEST = "test_buffer_hint"
TEST_FILES = (
    *("gitignore", "Makefile", "meson.build", f"{TEST}.c", f"{TEST}.control"),
    *(f"{TEST}--1.0.sql", f"sql/{TEST}.sql", f"expected/{TEST}.out"),
)


def lookup(draft: Draft, our: Materials) -> None:
    require_upstream(
        draft.tree, ["BufferAlloc", "PinBuffer", "InvalidateBuffer", "InvalidateVictimBuffer"]
    )
    draft.add("src/include/storage/buf_hint.h", our.code("lookup/storage/buf_hint.h").text)
    draft.add(f"{BUFFER}/buf_hint.c", our.code("lookup/buf_hint.c").text)
    draft.add_to_build("buf_hint", "buf_init")
    draft.change_typedefs("BufHintSet")
    draft.insert_text(
        f"{BUFFER}/README", "* A separate system-wide spinlock", our.text("lookup/README")
    )
    _leave_hints(draft)
    _add_test_module(draft, our)

    new = our.code("lookup/bufmgr.c")
    with draft.edit(BUFMGR) as bufmgr:
        bufmgr.include("storage/buf_hint.h")
        bufmgr.include("utils/injection_point.h")
        bufmgr.define_before(
            "ReadRecentBuffer", new.definition("PinBufferIfValid", "PinBufferByHint")
        )
        with bufmgr.within("BufferAlloc") as f:
            f.insert_after("Buffer victim_buffer;", "\tBuffer\t\thinted_buffer;\n")
            f.insert_before(
                "ReservePinOwner();" if "owner" in our.steps else seam.ENLARGE,
                "\t/* Most pages that are in the pool can be had with no lock. */\n"
                "\thinted_buffer = PinBufferByHint(smgr, forkNum, blockNum, strategy);\n"
                "\tif (hinted_buffer != InvalidBuffer)\n\t{\n\t\t*foundPtr = true;\n"
                "\t\treturn GetBufferDescriptor(hinted_buffer - 1);\n\t}\n\n",
            )


def _leave_hints(draft: Draft) -> None:
    with draft.edit(f"{BUFFER}/buf_table.c") as mapping:
        mapping.include("storage/buf_hint.h")
        with mapping.within("BufTableLookup") as f:
            f.insert_before("return result->id;", "\tBufHintRemember(tagPtr, result->id);\n\n")
        with mapping.within("BufTableInsert") as f:
            f.insert_after("result->id = buf_id;", "\tBufHintRemember(tagPtr, buf_id);\n")

        if draft.version >= 19:
            request = ".request_fn = BufTableShmemRequest,"
            mapping.insert_after(request, "\t.init_fn = BufHintShmemInit,\n")
            with mapping.within("BufTableShmemRequest") as f:
                f.append("\n\tBufHintShmemRequest();\n")
        else:
            with mapping.within("BufTableShmemSize") as f:
                size = "hash_estimate_size(size, sizeof(BufferLookupEnt))"
                f.replace(size, f"add_size({size},\n\t\t\t\t\tBufHintShmemSize())")
            with mapping.within("InitBufTable") as f:
                f.append("\n\tBufHintShmemInit();\n")


def _add_test_module(draft: Draft, our: Materials) -> None:
    for name in TEST_FILES:
        file = f"lookup/{TEST}/{name}"
        text = our.code(file).text if name.endswith(".c") else our.text(file)
        draft.add(f"{MODULES}/{TEST}/{name.replace('gitignore', '.gitignore')}", text)
    draft.insert_text(f"{MODULES}/Makefile", "SUBDIRS += injection_points", f"SUBDIRS += {TEST}\n")
    draft.insert_text(
        f"{MODULES}/Makefile", "ALWAYS_SUBDIRS += injection_points", f"ALWAYS_SUBDIRS += {TEST}\n"
    )
    draft.insert_text(
        f"{MODULES}/meson.build", "subdir('test_copy_callbacks')", f"subdir('{TEST}')\n"
    )


def direct(draft: Draft, our: Materials) -> None:
    bypassed = [
        "ReadBufferExtended",
        "ReadBuffer_common",
        "StartReadBuffersImpl",
        "PinBufferForBlock",
    ]
    require_upstream(draft.tree, bypassed + ["TrackBufferHit"] * (draft.version >= 19))
    draft.add("src/include/utils/pgstat_hits.h", our.code("direct/pgstat_hits.h").text)
    _absorb_hits(draft, our)

    new = our.code("direct/bufmgr.c")
    with draft.edit(BUFMGR) as bufmgr:
        bufmgr.include("utils/pgstat_hits.h")
        bufmgr.define_before(
            "ReadBuffer", new.definition("ReadBufferIfCached", "ReadBufferGeneral")
        )
        with bufmgr.within("ReadBufferExtended") as f:
            f.replace(
                "ReadBuffer_common(reln, RelationGetSmgr(reln), 0, forkNum",
                "ReadBufferGeneral(reln, forkNum",
            )
            f.insert_after(
                "Buffer buf;",
                "\n\tif (likely(mode == RBM_NORMAL) && likely(strategy == NULL))\n\t{\n"
                "\t\tbuf = ReadBufferIfCached(reln, forkNum, blockNum);\n"
                "\t\tif (likely(buf != InvalidBuffer))\n\t\t\treturn buf;\n\t}\n",
            )


def _absorb_hits(draft: Draft, our: Materials) -> None:
    """Wherever pending I/O statistics are tested, flushed or reset."""
    absorb = "\tpgstat_absorb_normal_hits();\n\n"
    io_test = "(void) pgstat_io_flush_cb" if draft.version >= 18 else "if (!have_iostats)"
    places = [
        ("pgstat.c", "pgstat_report_stat", "if (dlist_is_empty(&pgStatPending)"),
        ("pgstat_io.c", "pgstat_flush_io", io_test),
    ]
    if draft.version >= 18:
        places += [
            ("pgstat_backend.c", "pgstat_flush_backend", "if (!pgstat_tracks_backend_bktype"),
            (
                "pgstat_backend.c",
                "pgstat_create_backend",
                "entry_ref = pgstat_get_entry_ref_locked",
            ),
        ]
    for file, function, before in places:
        with draft.edit(f"{ACTIVITY}/{file}") as code:
            code.include("utils/pgstat_hits.h")
            with code.within(function) as f:
                f.insert_before(before, absorb)

    new = our.code("direct/pgstat_io.c")
    with draft.edit(f"{ACTIVITY}/pgstat_io.c") as code:
        code.define_before("PendingIOStats", new.definition("pgStatNormalHits"))
        code.define_before("pgstat_flush_io", new.definition("pgstat_absorb_normal_hits"))
