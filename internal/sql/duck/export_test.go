package duck

// IsOptimized says whether the optimizer was on for the last query.
func (s *Session) IsOptimized() bool { return !s.unoptimized }
