"""The commits of the series that change how a backend keeps its pins."""

from pin_bench.patching import seam
from pin_bench.patching.known import require_upstream
from pin_bench.patching.materials import Materials
from pin_bench.patching.tree import BUFFER, BUFMGR, RESOWNER, Draft

# The extension times this table too, so it is kept with the designs.
TABLE_FILES = {
    "src/include/storage/buf_refcount.h": "../refcount/parts/ours/storage/buf_refcount.h",
    f"{BUFFER}/buf_refcount.c": "../refcount/parts/ours/buf_refcount.c",
}


def table(draft: Draft, our: Materials) -> None:
    for place, name in TABLE_FILES.items():
        draft.add(place, our.code(name).text)
    draft.add_to_build("buf_refcount", "buf_table")
    gone = ("PrivateRefCountData", "refcount_hash", "refcount_iterator")
    draft.change_typedefs("PrivateRefCountTable", remove=gone)
    draft.insert_text(f"{BUFFER}/README", "\nBuffer Manager's Internal", our.text("table/README"))

    seam.replace_table(draft, "storage/buf_refcount.h", our.code("table/bufmgr.c"))
    with draft.edit(BUFMGR) as bufmgr:
        bufmgr.drop_last_argument("GetPrivateRefCountEntry", times=12 if draft.version >= 19 else 4)


def owner(draft: Draft, our: Materials) -> None:
    draft.files |= {place: our.code(name).text for place, name in TABLE_FILES.items()}
    draft.add("src/include/storage/buf_owner.h", our.code("owner/storage/buf_owner.h").text)
    draft.add(f"{BUFFER}/buf_owner.c", our.code("owner/buf_owner.c").text)
    draft.add_to_build("buf_owner", "buf_refcount")
    readme = RESOWNER.replace("resowner.c", "README")
    draft.insert_text(readme, "Whenever we are inside a transaction", our.text("owner/README"))

    seam.route_pins(draft, do_move=False)
    with draft.edit(BUFMGR) as bufmgr:
        bufmgr.include("storage/buf_owner.h")
    _list_pins_in_owners(draft, our)


def _list_pins_in_owners(draft: Draft, our: Materials) -> None:
    is_pin = f"kind == &buffer_{'' if draft.version >= 19 else 'pin_'}resowner_desc"
    release = "ReleaseListedPins(&owner->listed_pins, {});\n"
    with draft.edit(RESOWNER) as resowner:
        resowner.include("storage/buf_owner.h")
        resowner.insert_before(
            "LOCALLOCK *locks[MAX_RESOWNER_LOCKS];",
            "\t/* Most pins on shared buffers are not items; see buf_owner.c. */\n"
            "\tdlist_head\tlisted_pins;\n\n",
        )
        getter = our.code("owner/resowner.c").definition("ResourceOwnerGetListedPins")
        resowner.define_before("ResourceOwnerNewParent", getter)

        with resowner.within("ResourceOwnerCreate") as f:
            f.insert_after("owner->name = name;", "\tdlist_init(&owner->listed_pins);\n")
        with resowner.within("ResourceOwnerForget") as f:
            f.insert_before(
                "if (owner->nhash > 0)",
                "\t/* Not last, as searching the hash for what it lacks is slow. */\n"
                f"\tif (unlikely({is_pin}) &&\n"
                "\t\tForgetListedPin(owner, DatumGetInt32(value)))\n\t\treturn;\n\n",
            )
        with resowner.within("ResourceOwnerReleaseAll") as f:
            f.insert_before(
                "if (printLeakWarnings)",
                "\t\t/* Listed pins take their turn with the pins that are items. */\n"
                "\t\tif (kind->release_priority >= RELEASE_PRIO_BUFFER_PINS)\n"
                f"\t\t\t{release.format('printLeakWarnings')}\n",
            )
            f.append(f"\n\t{release.format('printLeakWarnings')}")
        with resowner.within("ResourceOwnerReleaseInternal") as f:
            f.insert_after("owner->releasing = true;", "\t\tOpenPinOwner = NULL;\n")
        with resowner.within("ResourceOwnerReleaseAllOfKind") as f:
            f.insert_after(
                "owner->releasing = true;",
                f"\tOpenPinOwner = NULL;\n\n\tif ({is_pin})\n\t\t{release.format('false')}",
            )
        with resowner.within("ResourceOwnerDelete") as f:
            f.insert_before(
                "while (owner->firstchild != NULL)",
                "\tAbandonListedPins(&owner->listed_pins);\n\tOpenPinOwner = NULL;\n\n",
            )
        # Any other start of a release would have to reset OpenPinOwner too.
        resowner.expect("releasing = true", times=2)


def inline(draft: Draft, our: Materials) -> None:
    require_upstream(draft.tree, ["UnpinBuffer"])
    with draft.edit(BUFMGR) as bufmgr:
        with bufmgr.within("PinBuffer") as f:
            f.replace("static bool", f"static {our.always_inline} bool")
            f.replace("if (ref == NULL)", "if (likely(ref == NULL))")

        with bufmgr.within("UnpinBufferNoOwner") as f:
            f.replace("static void", f"static {our.always_inline} void")
            f.replace("if (ref->refcount == 0)", "if (likely(ref->refcount == 0))")
            f.remove("ForgetPrivateRefCountEntry(ref);")
            f.insert_before(
                "old_buf_state = pg_atomic_"
                + ("fetch_sub_u64" if draft.version >= 19 else "read_u32"),
                "\t\t/* Do this first, while the CPU may be fetching the descriptor. */\n"
                "\t\tForgetPrivateRefCountEntry(ref);\n\n",
            )

        with bufmgr.within("ReleaseBuffer") as f:
            f.replace(
                "UnpinBuffer(GetBufferDescriptor(buffer - 1))",
                "UnpinBufferNoOwner(GetBufferDescriptor(buffer - 1),\n"
                "\t\t\t\t\t\t   ForgetPinOwner(buffer))",
            )

        if draft.version >= 18:
            with bufmgr.within("WakePinCountWaiter") as f:
                f.replace("static void", "static pg_noinline void")
        if draft.version < 19:
            with bufmgr.within("WaitBufHdrUnlocked") as f:
                f.replace("static uint32", "static pg_noinline uint32")
