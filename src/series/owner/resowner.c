/*
 * For resowner.c.
 */

/*
 * Return the owner's list of private refcount entries, or NULL if its release
 * has started.
 */
dlist_head *
ResourceOwnerGetListedPins(ResourceOwner owner)
{
	return owner->releasing ? NULL : &owner->listed_pins;
}
