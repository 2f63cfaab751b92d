"""Everything that Evenhand does for a user, from drawing a run to deleting one."""
