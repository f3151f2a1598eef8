"""Edits to bufmgr.c that every refcount design needs, ours included."""

from pin_bench.patching.csource import CSource
from pin_bench.patching.known import require_upstream
from pin_bench.patching.tree import BUFMGR, Draft

ENLARGE = "ResourceOwnerEnlarge(CurrentResourceOwner);"
LOOK_UP = "ref = GetPrivateRefCountEntry({});"


def old_table(version: int) -> list[str]:
    """The definitions that make up PostgreSQL's table."""
    names = ["PrivateRefCountEntry", "REFCOUNT_ARRAY_ENTRIES", "GetPrivateRefCount"]
    names += [f"{verb}PrivateRefCountEntry" for verb in ("Reserve", "New", "Get", "Forget")]
    return names + old_state(version)


def old_state(version: int) -> list[str]:
    """Those that a design does not define anew."""
    names = [f"PrivateRefCount{part}" for part in ("Array", "Hash", "Overflowed", "Clock")]
    if version < 19:
        return [*names, "ReservedRefCountEntry"]
    names += ["PrivateRefCountArrayKeys", "PrivateRefCountEntryLast", "ReservedRefCountSlot"]
    return [*names, "PrivateRefCountData", "GetPrivateRefCountEntrySlow"]


def rewritten(version: int) -> list[str]:
    return ["CheckForBufferLeaks"] + ["AssertBufferLocksPermitCatalogRead"] * (version >= 19)


def replace_table(draft: Draft, header: str, checks: CSource) -> None:
    """Use the table in `header`, and the assertions in `checks`."""
    version = draft.version
    require_upstream(draft.tree, old_table(version) + rewritten(version))
    with draft.edit(BUFMGR) as bufmgr:
        if version >= 19:
            bufmgr.remove_template("SH_PREFIX", "lib/simplehash.h")
        for name in old_table(version):
            bufmgr.undefine(name)
        bufmgr.include(header)
        _start_and_end(bufmgr, version)
        _check_by_visiting(bufmgr, version, checks)
        if version >= 19:
            bufmgr.replace("->data.refcount", "->refcount", times=10)
            bufmgr.replace("->data.lockmode", "->lockmode", times=11)
        bufmgr.forbid([*old_state(version), "REFCOUNT_ARRAY_ENTRIES"])


def _start_and_end(bufmgr: CSource, version: int) -> None:
    with bufmgr.within("InitBufferManagerAccess" if version >= 18 else "InitBufferPoolAccess") as f:
        clear = "memset(&PrivateRefCount{0}, 0, sizeof(PrivateRefCount{0}));"
        f.replace(clear.format("Array"), "InitPrivateRefCounts(TopMemoryContext);")
        if version >= 19:
            f.remove(clear.format("ArrayKeys"))
            f.remove("PrivateRefCountHash = refcount_create(CurrentMemoryContext, 100, NULL);")
        else:
            f.remove("HASHCTL hash_ctl;")
            f.remove("hash_ctl.keysize = sizeof(int32);")
            f.remove("hash_ctl.entrysize = sizeof(PrivateRefCountEntry);")
            arguments = '"PrivateRefCount", 100, &hash_ctl, HASH_ELEM | HASH_BLOBS'
            f.remove(f"PrivateRefCountHash = hash_create({arguments});")
    bufmgr.include("utils/memutils.h")

    with bufmgr.within("AtEOXact_Buffers") as f:
        f.replace("Assert(PrivateRefCountOverflowed == 0);", "TrimPrivateRefCounts();")

    with bufmgr.within("PinBuffer") as f:
        reserved = (
            "ReservedRefCountSlot != -1" if version >= 19 else "ReservedRefCountEntry != NULL"
        )
        f.remove(f"Assert({reserved});")

    with bufmgr.within("GetAdditionalPinLimit" if version >= 18 else "LimitAdditionalPins") as f:
        # Removing the old statement takes its comment too.
        target = "estimated_pins_held =" if version >= 18 else "max_proportional_pins -="
        old = f"{target} PrivateRefCountOverflowed + REFCOUNT_ARRAY_ENTRIES;"
        f.insert_after(old, f"\t{target} CountPrivateRefCountEntries();\n")
        f.remove(old)


def _check_by_visiting(bufmgr: CSource, version: int, checks: CSource) -> None:
    reporter = checks.definition("BuffersLeaked", "ReportBufferLeak").removesuffix("\n")
    bufmgr.define_before("CheckForBufferLeaks", f"#ifdef USE_ASSERT_CHECKING\n{reporter}#endif\n\n")
    if version >= 19:
        checker = checks.definition("AssertEntryPermitsCatalogRead")
        bufmgr.define_before("AssertBufferLocksPermitCatalogRead", checker)
    for name in rewritten(version):
        bufmgr.redefine(name, checks)


def route_pins(draft: Draft, *, do_move: bool) -> None:
    """Count pins, and record their owners, through the design.

    `do_move` says whether its lookup has PostgreSQL's second argument.
    """
    with draft.edit(BUFMGR) as bufmgr:
        _route_pin(bufmgr, draft.version)
        _route_unpin(bufmgr, draft.version, ", false" if do_move else "")
        bufmgr.forbid(["ResourceOwnerForgetBuffer"])
        bufmgr.expect("->refcount++", times=0)


def _route_pin(bufmgr: CSource, version: int) -> None:
    with bufmgr.within("BufferAlloc") as f:
        f.replace(ENLARGE, "ReservePinOwner();")

    first_pin = ("TrackNewBufferPin", "buf") if version >= 19 else ("PinBuffer_Locked", "b")
    for name, buffer in (("PinBuffer", "b"), first_pin):
        with bufmgr.within(name) as f:
            f.replace("ref->refcount++;", "AddPrivatePin(ref);")
            f.remove(f"ResourceOwnerRememberBuffer(CurrentResourceOwner, {buffer});")

    # Pins of temporary buffers stay in the ResourceOwner, whatever the design.
    with bufmgr.within("IncrBufferRefCount") as f:
        remember = "ResourceOwnerRememberBuffer(CurrentResourceOwner, buffer);"
        f.remove(ENLARGE)
        f.remove(remember)
        f.insert_after("if (BufferIsLocal(buffer))", f"\t{{\n\t\t{ENLARGE}\n")
        f.insert_before("else", f"\t\t{remember}\n\t}}\n")
        f.insert_before("ref = GetPrivateRefCountEntry", "\t\tReservePinOwner();\n")
        f.replace("ref->refcount++;", "AddPrivatePin(ref);")


def _route_unpin(bufmgr: CSource, version: int, no_move: str) -> None:
    """The entry is looked up once, for both its owner and its count."""
    signature = "UnpinBufferNoOwner(BufferDesc *buf"
    bufmgr.replace(signature, f"{signature}, PrivateRefCountEntry *ref", times=2)
    with bufmgr.within("UnpinBufferNoOwner") as f:
        f.remove("PrivateRefCountEntry *ref; Buffer b = BufferDescriptorGetBuffer(buf);")
        f.remove(LOOK_UP.format(f"b{no_move}"))
        f.replace("BufferIsLocal(b)", "BufferIsLocal(BufferDescriptorGetBuffer(buf))")
    with bufmgr.within("UnpinBuffer") as f:
        f.remove("ResourceOwnerForgetBuffer(CurrentResourceOwner, b);")
        f.replace("UnpinBufferNoOwner(buf)", "UnpinBufferNoOwner(buf, ForgetPinOwner(b))")

    unpin = "UnpinBufferNoOwner(GetBufferDescriptor(buffer - 1)"
    if version >= 19:
        with bufmgr.within("ResOwnerReleaseBuffer") as f:
            f.replace(unpin, f"{unpin}, ref")
        with bufmgr.within("UnlockReleaseBuffer") as f:
            look_up = LOOK_UP.format(f"buffer{no_move}")
            f.replace(f"{look_up} Assert(ref != NULL);", "Assert(ref != NULL);")
            forget = "ResourceOwnerForgetBuffer(CurrentResourceOwner, buffer);"
            f.replace(forget, "ref = ForgetPinOwner(buffer);")
    else:
        with bufmgr.within("ResOwnerReleaseBufferPin") as f:
            f.replace(unpin, f"{unpin},\n\t\t\t\t\t\t   GetPrivateRefCountEntry(buffer{no_move})")
