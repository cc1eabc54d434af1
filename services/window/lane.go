package window

import (
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/pkg/operator"
)

// lane is rows that come in an order of their own: a listed subject's, or those of it that one stream holds.
type lane struct {
	// subject is its place in the clock's list.
	subject int
	// key names the lane in the clock's state. It is "" if the source reads one stream.
	key string
	// pattern is a regular expression for its rows' subjects.
	pattern string
	unread  bool
}

// lanesOf crosses the listed subjects, of which "" is the only one if there are not several, with a source's streams.
func lanesOf(subjects []string, streams []operator.Stream) (lanes []lane) {
	for i, listed := range subjects {
		before := len(lanes)
		for _, stream := range streams {
			var patterns []string
			for _, stored := range stream.Subjects { // each lies within one listed subject
				if listed == "" || subject.Covers(listed, stored) {
					patterns = append(patterns, subject.Regexp(stored))
				}
			}
			if patterns != nil {
				lanes = append(lanes, lane{i, stream.Name + " " + listed, strings.Join(patterns, "|"), stream.Unread})
			}
		}
		if len(lanes) == before {
			lanes = append(lanes, lane{subject: i, pattern: subject.Regexp(listed)})
		}
	}
	return lanes
}

// laneOfRow is SQL for the place of a row's lane in the list, from 1.
func laneOfRow(lanes []lane) string {
	choice := ""
	for i, l := range lanes[1:] {
		choice += fmt.Sprintf(" when regexp_full_match(%s.subject, %s) then %d", operator.OriginColumn, operator.Literal(l.pattern), i+2)
	}
	if choice == "" {
		return "1"
	}
	return "case" + choice + " else 1 end"
}
