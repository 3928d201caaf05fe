package conf

// Table sets the fields of one configuration by name.
type Table struct {
	// Settings is in the order to apply them in: of two for one field, the later wins.
	Settings []Setting
	// Check judges the configuration as a whole.
	Check func() error
}

// Setting sets one field from text.
type Setting struct {
	Name string
	Set  func(value string) error
}
