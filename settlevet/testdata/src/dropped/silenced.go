package dropped

func silenced() {
	insert() //settlevet:ignore the disk is a spare
	insert() // want `nobody waits`

	// settlevet:ignore because the next run
	// looks for the disk again.
	insert()
	insert() // want `nobody waits`

	svc.Disks.
		Insert("a").
		Do() //settlevet:ignore

	//settlevet:ignore too far away

	insert() // want `nobody waits`

	// This only mentions settlevet:ignore.
	insert() // want `nobody waits`
}
