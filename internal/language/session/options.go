package session

import (
	"net/url"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/language/script"
	"github.com/tidemark/tidemark/internal/secret"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

var (
	maxAheadOption = operator.Option{Name: "maxAhead", Kind: operator.Duration, Default: "1 hour",
		Help: "How far a row's event time may lie past the time it was stored. A row beyond that does not move event time."}
	idleOption = operator.Option{Name: "idle", Kind: operator.Duration,
		Help: "After this much silence, event time advances with the clock."}
	triggerOption = operator.Option{Name: "trigger",
		Help: "Holds each mark until the table or the save of this name has finished it."}
)

// StatementOptions lists the options that a statement has whatever its operator.
func StatementOptions(verb operator.Verb) []operator.Option {
	switch verb {
	case operator.Load:
		return []operator.Option{
			{Name: "onError", Choices: []string{"fail", "reject"},
				Help: "What a row that cannot be used does. By default it stops a script over bounded input, and is rejected from an unbounded one."},
			{Name: "eventTime", Help: "The timestamp column, or field of a struct, that windows and joins go by."},
			{Name: "delay", Kind: operator.Duration, Help: "How long to wait for rows that are out of order."},
			{Name: "allowedLateness", Kind: operator.Duration, Help: "How long after its end late rows still correct a window, which makes the windows a changing table."},
			maxAheadOption, idleOption,
			{Name: "keyCol", Help: "The column that is the key, or several with commas between them. A row replaces the one with its key, and one whose `_op` is `delete` deletes it."},
			{Name: "versionCol", Help: "With keyCol: a change is ignored if its key has had a higher value in this column."},
			{Name: "retain", Kind: operator.Duration, Help: "A row leaves the table when event time reaches its time plus this."},
			{Name: "refresh", Kind: operator.Duration, Help: "How often a flow reads this bounded table again."},
		}
	case operator.Run:
		return []operator.Option{triggerOption}
	case operator.Save:
		return []operator.Option{
			{Name: "name", Help: "Names the save, so that a trigger can wait for it."},
			triggerOption,
			{Name: "mode", Choices: []string{"append", "changes", "update", "complete"},
				Help: "How a changing table is written: with changes each insert and delete, with update only new rows, and with complete the whole table."},
			{Name: "keyCol", Help: "With mode=\"changes\": the columns by which each step writes one upsert or delete for a key."},
			{Name: "duration", Kind: operator.Duration, Help: "How often a flow closes a file. Other sinks do not wait."},
			{Name: "checkpointLocation", Help: "Accepted and ignored: a flow's state is on NATS."},
		}
	}
	return nil
}

// WithStatementOptions is an operator as its statement sees it.
func WithStatementOptions(spec *operator.Spec) *operator.Spec {
	whole := *spec
	whole.Options = slices.Clone(spec.Options)
	for _, option := range StatementOptions(spec.Verb) {
		if !declares(spec, option.Name) {
			whole.Options = append(whole.Options, option)
		}
	}
	return &whole
}

func declares(spec *operator.Spec, name string) bool {
	return slices.ContainsFunc(spec.Options, func(o operator.Option) bool { return o.Name == name })
}

// seenByOperator lists the statement's options that stay with its node.
var seenByOperator = map[operator.Verb][]string{
	operator.Load: {zset.KeyOption, zset.VersionOption},
	operator.Save: {"mode", "duration", "keyCol"},
}

// checkOptions gives the statement's options to d, and the operator's to its node.
func checkOptions(d *catalog.Definition) error {
	options, err := WithStatementOptions(d.Spec).Check(d.Written.Map())
	if err != nil {
		return err
	}
	node := d.Node
	node.Options = options
	if err := checkServers(options, d.Spec.Footprint(&node).NATSServers); err != nil {
		return err
	}
	own := operator.Options{}
	for _, option := range StatementOptions(d.Spec.Verb) {
		if value, ok := options[option.Name]; ok {
			own[option.Name] = value
		}
		if !declares(d.Spec, option.Name) && !slices.Contains(seenByOperator[d.Spec.Verb], option.Name) {
			delete(options, option.Name)
		}
	}
	if err := secret.CheckOptions(WithStatementOptions(d.Spec), own); err != nil {
		return err
	}
	for _, name := range []string{"delay", "allowedLateness", "maxAhead", "idle"} {
		if _, written := d.Written.Find(name); written && own.Has(name) && !own.Has("eventTime") {
			return operator.BadOption(name, `%s needs eventTime="…", the column that holds each row's time`, name)
		}
	}
	d.Node.Options, d.Awaits = options, own.Text("trigger")
	d.OnError, d.Time, d.Refresh = strings.ToLower(own.Text("onError")), eventTime(own), own.Duration("refresh")
	if d.Spec.Verb == operator.Save {
		d.Name = own.Text("name")
	} else {
		d.Changes, err = changesOf(d, own)
	}
	return err
}

func eventTime(options operator.Options) *catalog.EventTime {
	if !options.Has("eventTime") {
		return nil
	}
	return &catalog.EventTime{
		Column: options.Text("eventTime"), Delay: options.Duration("delay"),
		MaxAhead: options.Duration("maxAhead"), Idle: options.Duration("idle"), Lateness: options.Duration("allowedLateness"),
	}
}

// serves says whether a connection is for a format.
func serves(c *script.Connect, spec *operator.Spec) bool {
	return c.Format.Is(spec.Name) || spec.Connect != "" && c.Format.Is(spec.Connect)
}

// isShared says whether a connection can give a format an option. A key that is meant for one format's saves
// must not change what the others do.
func isShared(spec *operator.Spec, option string) bool {
	return option != zset.KeyOption || declares(spec, option)
}

func (r *run) connect(c *script.Connect) error {
	known := &operator.Spec{Name: c.Format.String()}
	for _, spec := range r.Registry {
		if spec.Verb != operator.Load && spec.Verb != operator.Save || !serves(c, spec) {
			continue
		}
		known.OtherOptions = spec.OtherOptions
		for _, option := range WithStatementOptions(spec).Options {
			option.Required = false
			if !declares(known, option.Name) && isShared(spec, option.Name) {
				known.Options = append(known.Options, option)
			}
		}
	}
	if known.Options == nil {
		_, err := r.findOperator(operator.Load, c.Format)
		return err
	}
	if _, err := c.Options.Check(known, c.Start()); err != nil {
		return err
	}
	r.frame.connections.Set(c.As.String(), c)
	return nil
}

// throughConnection takes an alias off the statement's path, and adds those of its options that apply.
func (r *run) throughConnection(spec *operator.Spec, s *script.Operation) (string, script.Options) {
	separator := ":"
	if spec.DottedAlias {
		separator = "."
	}
	alias, path, cut := strings.Cut(s.Path.String(), separator)
	c, ok := r.frame.connections.Find(alias)
	if !ok || !serves(c, spec) || !cut && !spec.DottedAlias {
		return s.Path.String(), s.Options
	}
	whole := WithStatementOptions(spec)
	options := slices.Clone(s.Options)
	for _, shared := range c.Options {
		declared, applies := whole.Option(shared.Name)
		overridden := slices.ContainsFunc(s.Options, func(own script.Option) bool {
			option, _ := whole.Option(own.Name)
			return option.Name == declared.Name
		})
		if applies && !overridden && isShared(spec, declared.Name) {
			options = append(options, shared)
		}
	}
	return path, options
}

// checkServers refuses a list of NATS servers in which a password breaks its URL. The client's error would quote part of it.
func checkServers(options operator.Options, list string) error {
	if options["url"] != list || secret.Withhold("url", list) == list { // the script spells out no password
		return nil
	}
	for server := range strings.SplitSeq(list, ",") {
		if !strings.Contains(server, "://") {
			server = "nats://" + strings.TrimSpace(server)
		}
		if address, err := url.Parse(strings.TrimSpace(server)); err != nil || strings.Contains(address.Path+address.RawQuery+address.Fragment, "@") {
			return operator.BadOption("url", "the url is not of the form nats://user:password@host:4222; in a password write %%2F for /, %%23 for #, %%3F for ?, %%2C for a comma and %%25 for %%")
		}
	}
	return nil
}
