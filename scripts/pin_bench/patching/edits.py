"""What changes in bufmgr.c and resowner.c so that they use a design's header."""

from pin_bench.patching.csource import COMMENT, CSource, lead_comment

HEADER_NAME = "buf_refcount.h"

_SEAM = (
    "ReservePrivateRefCountEntry",
    "NewPrivateRefCountEntry",
    "GetPrivateRefCountEntry",
    "GetPrivateRefCount",
    "ForgetPrivateRefCountEntry",
)
_OLD_STATE = r"\b(?:PrivateRefCount(?:Array|Hash|Overflowed|Clock|EntryLast)|ReservedRefCount)\w*"
_ENLARGE = r"ResourceOwnerEnlarge\(CurrentResourceOwner\)"
_RESERVE = r"ReservePrivateRefCountEntry\(\)"
_REMEMBER = r"ResourceOwnerRememberBuffer\([^;]*;\n"
_FORGET = r"ResourceOwnerForgetBuffer\([^;]*;"
_LOOK_UP = r"ref = GetPrivateRefCountEntry\([^;]*;\n"

_LEAK_REPORTER = """\
#ifdef USE_ASSERT_CHECKING
static int	BuffersLeaked;

static void
ReportBufferLeak(PrivateRefCountEntry *entry)
{
	char	   *description = DebugPrintBufferRefcount(entry->buffer);

	elog(WARNING, "buffer refcount leak: %s", description);
	pfree(description);
	BuffersLeaked++;
}
#endif

"""
_LEAK_CHECK = """\
	BuffersLeaked = 0;
	VisitPrivateRefCountEntries(ReportBufferLeak);
	Assert(BuffersLeaked == 0);
"""
_LOCK_CHECKER = """\
static void
AssertEntryPermitsCatalogRead(PrivateRefCountEntry *entry)
{
	AssertNotCatalogBufferLock(entry->buffer, entry->lockmode);
}

"""


def edit_bufmgr(source: CSource, version: int) -> None:
    _remove_old_design(source, version)
    source.replace(r'\A.*?^#include "utils/[^\n]*\n(?=\n)', rf'\g<0>\n#include "{HEADER_NAME}"\n')
    _use_new_table(source, version)
    _reserve_through_design(source)
    _pin_through_design(source, version)
    _unpin_through_design(source, version)
    source.forbid(rf"{_OLD_STATE}|REFCOUNT_ARRAY_ENTRIES|ResourceOwnerForgetBuffer\b|refcount\+\+")


def _remove_old_design(source: CSource, version: int) -> None:
    if version >= 19:
        source.remove_function("GetPrivateRefCountEntrySlow")
        source.remove_struct("PrivateRefCountData")
        source.replace(r'^#define SH_PREFIX refcount\n.*?simplehash\.h"\n\n', "")
        source.replace(r"->data\.(refcount|lockmode)\b", r"->\1", times=None)
    for name in _SEAM:
        source.remove_function(name)
        source.remove_prototype(name)
    source.remove_struct("PrivateRefCountEntry")
    source.replace(lead_comment() + r"^#define REFCOUNT_ARRAY_ENTRIES [^\n]*\n\n", "")
    source.replace(lead_comment() + rf"(?:^static [^\n]*{_OLD_STATE}[^\n]*\n)+\n+", "")
    source.replace_any(r"\n\n\n(?=/\* ResourceOwner callbacks to)", r"\n\n")
    source.replace_any(r"^\tAssert\(ReservedRefCount[^\n]*\n", "")


def _use_new_table(source: CSource, version: int) -> None:
    start_up = "InitBufferManagerAccess" if version >= 18 else "InitBufferPoolAccess"
    with source.function(start_up) as function:
        function.replace_any(r"^\tHASHCTL[^\n]*\n\n", "")
        function.replace(
            r"^\tmemset\(&PrivateRefCountArray,.*?PrivateRefCountHash = [^;]*;",
            r"\tInitPrivateRefCounts(TopMemoryContext);",
        )

    with source.function("AtEOXact_Buffers") as function:
        function.replace(r"Assert\(PrivateRefCountOverflowed[^;]*;", "TrimPrivateRefCounts();")

    source.replace(
        lead_comment(r"\t") + r"^(\t\w+ -?= )PrivateRefCountOverflowed \+ \w+;",
        r"\t/* The count may be a little high. */\n\1CountPrivateRefCountEntries();",
    )

    source.replace(
        lead_comment() + r"^static void\nCheckForBufferLeaks\(", _LEAK_REPORTER + r"\g<0>"
    )
    with source.function("CheckForBufferLeaks") as function:
        function.replace(r"(^#ifdef [^\n]*\n).*(^#endif)", rf"\1{_LEAK_CHECK}\2")

    if version >= 19:
        name = "AssertBufferLocksPermitCatalogRead"
        source.replace(lead_comment() + rf"^void\n{name}\(", _LOCK_CHECKER + r"\g<0>")
        with source.function(name) as function:
            function.replace(
                r"^{\n.*^}", r"{\n\tVisitPrivateRefCountEntries(AssertEntryPermitsCatalogRead);\n}"
            )


def _reserve_through_design(source: CSource) -> None:
    """An owner enlarged beside a reservation is being prepared for a pin."""
    gap = r"(?:;\s+| and\s[\s*]*| & )"
    source.replace(rf"({_RESERVE}{gap}){_ENLARGE}", r"\1ReservePinOwner()", times=None)
    source.replace(
        rf"ResourceOwnerEnlarge\(\w*\)(?={gap}{_RESERVE})", "ReservePinOwner()", times=None
    )
    # Pins of temporary buffers stay in the ResourceOwner, whatever the design.
    source.replace(
        lead_comment(r"\t+") + r"^(\t+)PinLocalBuffer\(",
        r"\1ResourceOwnerEnlarge(CurrentResourceOwner);\n\g<0>",
        times=None,
    )


def _pin_through_design(source: CSource, version: int) -> None:
    for name in ("PinBuffer", "TrackNewBufferPin" if version >= 19 else "PinBuffer_Locked"):
        with source.function(name) as function:
            function.replace(rf"ref->refcount\+\+;.*?{_REMEMBER}", r"AddPrivatePin(ref);\n")

    with source.function("IncrBufferRefCount") as function:
        function.replace(rf"^\t{_ENLARGE};\n", "")
        function.replace(rf"^\t{_REMEMBER}", "")
        function.replace(
            r"^\t\tLocalRefCount\[[^\n]*\n",
            r"\t{\n\t\tResourceOwnerEnlarge(CurrentResourceOwner);\n\g<0>"
            r"\t\tResourceOwnerRememberBuffer(CurrentResourceOwner, buffer);\n\t}\n",
        )
        function.insert_before(_LOOK_UP, r"\t\tReservePinOwner();\n")
        function.replace(r"ref->refcount\+\+;", "AddPrivatePin(ref);")


def _unpin_through_design(source: CSource, version: int) -> None:
    """The entry is looked up once, for both its owner and its count."""
    source.replace(
        r"(UnpinBufferNoOwner\(BufferDesc \*buf)\)", r"\1, PrivateRefCountEntry *ref)", times=2
    )
    with source.function("UnpinBufferNoOwner") as function:
        function.replace(r"^\tPrivateRefCountEntry \*ref;\n\tBuffer\s[^\n]*\n\n", "")
        function.replace(r"BufferIsLocal\(b\)", "BufferIsLocal(BufferDescriptorGetBuffer(buf))")
        function.replace(rf"(?:^\t{COMMENT}\n)?^\t{_LOOK_UP}", "")
    with source.function("UnpinBuffer") as function:
        function.replace(rf"{_FORGET}\s+(\w+\(buf)\)", r"\1, ForgetPinOwner(b))")

    callback = "ResOwnerReleaseBuffer" if version >= 19 else "ResOwnerReleaseBufferPin"
    entry = "GetPrivateRefCountEntry(buffer, false)"
    with source.function(callback) as function:
        function.replace(r"^(\t+)(UnpinBufferNoOwner\([^;]*)\);", rf"\1\2,\n\1\t\t\t\t   {entry});")

    if version >= 19:
        with source.function("UnlockReleaseBuffer") as function:
            function.replace(rf"^\t{_LOOK_UP}", "")
            function.replace(_FORGET, "ref = ForgetPinOwner(buffer);")


def overlap_with_atomics(source: CSource, version: int, always_inline: str) -> None:
    """Reorder a pin and an unpin so that their private work is nearly free.

    An atomic operation waits for the buffer's descriptor, which is seldom in
    the nearest cache.  Work that comes before it, and needs nothing from the
    descriptor, is done during that wait.  Work that comes after it is not.
    """
    source.replace(
        r"^static (?=(?:bool\nPinBuffer|void\nUnpinBufferNoOwner)\()",
        f"static {always_inline} ",
        times=2,
    )
    source.replace_any(
        r"^static (?=\w+\n(?:WaitBufHdrUnlocked|WakePinCountWaiter)\()",
        "static pg_noinline pg_attribute_cold ",
    )

    with source.function("PinBuffer") as function:
        function.replace(
            r"^(\tBuffer\s+b = )[^;]*;",
            r"\t/* From the address, so as not to wait for the descriptor. */\n"
            r"\1(BufferDescPadded *) buf - BufferDescriptors + 1;",
        )
        function.replace(r"\(ref == NULL\)", r"(likely\g<0>)")
        # In 19 the loop can still give the pin up, so the entry has to wait.
        if version < 19:
            function.replace(
                r"^\t}\n\n\tAddPrivatePin\(ref\);\n", r"\t\tAddPrivatePin(ref);\n\t}\n\n"
            )
            function.replace(r"NewPrivateRefCountEntry\(b\);\n", r"\g<0>\t\tAddPrivatePin(ref);\n")

    with source.function("UnpinBufferNoOwner") as function:
        function.replace(r"\(ref->refcount == 0\)", r"(likely\g<0>)")
        function.replace(r"\n\t\tForgetPrivateRefCountEntry[^\n]*\n", "")
        function.replace(
            r"^\t\tAssert\(!\w+HeldByMe[^\n]*\n\n",
            r"\g<0>\t\tForgetPrivateRefCountEntry(ref);\n\n",
        )

    with source.function("ReleaseBuffer") as function:
        function.replace(
            r"\bUnpinBuffer(\([^;]*)\);",
            r"UnpinBufferNoOwner\1,\n\t\t\t\t\t\t   ForgetPinOwner(buffer));",
        )


def edit_resowner(source: CSource) -> None:
    """Give an owner its list of pins, for a design that keeps one."""
    source.replace(r'^#include "utils/resowner\.h"\n', r'\g<0>#include "utils/resowner_head.h"\n')
    source.replace(
        r"^struct ResourceOwnerData\n{\n",
        r"\g<0>\tResourceOwnerHead head;\t\t/* must be first */\n\n",
    )
    source.replace(r"^\tbool\s+releasing;\n", "")
    source.replace_any("'releasing'", "'head.releasing'")
    source.replace(r"->releasing\b", "->head.releasing", times=None)

    with source.function("ResourceOwnerCreate") as function:
        function.replace(r"^\towner->name = [^\n]*\n", r"\g<0>\tdlist_init(&owner->head.pins);\n")

    with source.function("ResourceOwnerForget") as function:
        function.insert_before(
            r'elog\(ERROR, "%s %p',
            "\tif (IsBufferPinKind(kind) && ForgetListedPin(owner, DatumGetInt32(value)))\n"
            "\t\treturn;\n\n",
        )

    with source.function("ResourceOwnerReleaseAll") as function:
        function.insert_before(
            r"if \(printLeakWarnings\)",
            "\t\t/* Listed pins take their turn with the pins that are items. */\n"
            "\t\tif (kind->release_priority >= RELEASE_PRIO_BUFFER_PINS)\n"
            "\t\t\tReleaseListedPins(owner, printLeakWarnings);\n\n",
        )
        function.replace(r"^}", r"\n\tReleaseListedPins(owner, printLeakWarnings);\n}")

    with source.function("ResourceOwnerReleaseAllOfKind") as function:
        function.replace(
            r"releasing = true;\n",
            r"\g<0>\n\tif (IsBufferPinKind(kind))\n\t\tReleaseListedPins(owner, false);\n",
        )

    with source.function("ResourceOwnerDelete") as function:
        function.replace(r"^\tAssert\(owner->nlocks[^\n]*\n", r"\g<0>\tAbandonListedPins(owner);\n")
