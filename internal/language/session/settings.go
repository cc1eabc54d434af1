package session

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/language/script"
	"github.com/tidemark/tidemark/internal/sql/duck"
)

const mostParallelism = 256

// settings are the variables that mean something to Tidemark, by their names in lower case.
var settings = map[string]func(*run, script.Text) error{
	"flowname":    (*run).setFlowName,
	"streamname":  (*run).setFlowName,
	"schedule":    (*run).setSchedule,
	"parallelism": (*run).setParallelism,
	"timezone":    (*run).setTimeZone,
}

// resetSettings starts a script from the defaults, and from the variables that outlast a script.
func (r *run) resetSettings(file string) error {
	base := filepath.Base(file)
	r.flow = catalog.Flow{Name: strings.TrimSuffix(base, filepath.Ext(base)), Parallelism: 1}
	if err := r.useZone(r.zone); err != nil {
		return err
	}
	for name, value := range r.variables.Texts() {
		if apply := settings[strings.ToLower(name)]; apply != nil {
			if err := apply(r, value); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) set(s *script.Set) error {
	apply := settings[strings.ToLower(s.Name.String())]
	if apply == nil {
		if s.Conf {
			r.Env.Log.Warn().Msgf("%s: the setting %s is ignored; Tidemark has flowName, timeZone, schedule and parallelism", s.Start(), s.Name)
		}
		return nil
	}
	value, err := s.Variable(s.Name)
	if err != nil {
		return err
	}
	return apply(r, script.Computed(value, s.Name.At(0)))
}

func (r *run) setFlowName(name script.Text) error {
	if strings.TrimSpace(name.String()) == "" {
		return name.Errorf("a flow's name cannot be empty")
	}
	r.flow.Name, r.flow.Named = name.String(), true
	return nil
}

func (r *run) setSchedule(schedule script.Text) error {
	serial := schedule.Is("serial")
	switch {
	case !serial && !schedule.Is("parallel"):
		return schedule.Errorf(`schedule is "serial" or "parallel", not %q`, schedule)
	case r.frame.process != nil:
		r.frame.process.Serial = serial
	default:
		r.flow.Serial = serial
	}
	return nil
}

func (r *run) setParallelism(text script.Text) error {
	n, err := strconv.Atoi(text.String())
	if err != nil || n < 1 || n > mostParallelism {
		return text.Errorf("parallelism is a whole number from 1 to %d, not %q", mostParallelism, text)
	}
	r.flow.Parallelism = n
	return nil
}

func (r *run) setTimeZone(name script.Text) error {
	zone, err := time.LoadLocation(zoneName(name.String()))
	if err != nil || name.String() == "" || zone == time.Local {
		return name.Errorf(`there is no time zone %q; name one such as "UTC", "Asia/Shanghai" or "Europe/Oslo"`, name)
	}
	if err := r.useZone(zone); err != nil {
		return name.Errorf("%w", err)
	}
	return nil
}

var wholeHours = regexp.MustCompile(`^(?:UTC|GMT)?([+-]\d\d?)(?::?00)?$`)

// zoneName turns an offset such as +08:00 into the zone database's name for it, whose sign is the other.
func zoneName(name string) string {
	offset := wholeHours.FindStringSubmatch(name)
	if offset == nil {
		return name
	}
	hours, _ := strconv.Atoi(offset[1])
	return fmt.Sprintf("Etc/GMT%+d", -hours)
}

func (r *run) useZone(zone *time.Location) error {
	if zone.String() == r.Env.Zone.String() {
		return nil
	}
	if err := duck.SetZone(r.ctx, r.Env.DB, zone); err != nil {
		return err
	}
	r.Env.Zone = zone
	return nil
}
