package script

// Guard stands between a script and the machine that it runs on.
type Guard interface {
	// Path gives the place of a file that the script names, or refuses it.
	Path(path string) (string, error)
	// MayExpand is nil if the script may read each ${env.NAME} in the text.
	MayExpand(text string) error
	MayRunShell() error
}

// Unguarded lets a script do all that its user can.
type Unguarded struct{}

func (Unguarded) Path(path string) (string, error) { return path, nil }
func (Unguarded) MayExpand(string) error           { return nil }
func (Unguarded) MayRunShell() error               { return nil }

// mayExpand checks text that is finished, as pieces of harmless variables can add up to a ${env.NAME}.
func (r reader) mayExpand(text Text) error {
	if err := r.guard.MayExpand(text.value); err != nil {
		return text.Errorf("%w", err)
	}
	return nil
}

func (r reader) mayExpandAll(options Options) error {
	for _, option := range options {
		if err := r.mayExpand(option.Value); err != nil {
			return err
		}
	}
	return nil
}
