package session

import (
	"maps"
	"time"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// changesOf checks the options by which a load's rows replace and delete one another. It is nil without any.
func changesOf(spec *operator.Spec, options operator.Options) (*catalog.Changes, error) {
	options = maps.Clone(options)
	maps.DeleteFunc(options, func(name, _ string) bool { return declares(spec, name) }) // an added format may mean something else by it
	changes := &catalog.Changes{Key: options.List(zset.KeyOption), Version: options.Text(zset.VersionOption), Retain: options.Duration("retain")}
	switch {
	case options.Has(zset.KeyOption) && changes.Key == nil:
		return nil, operator.BadOption(zset.KeyOption, `keyCol names no column; write keyCol="id", or leave it out`)
	case options.Has(zset.VersionOption) && changes.Version == "":
		return nil, operator.BadOption(zset.VersionOption, `versionCol names no column; write versionCol="version", or leave it out`)
	case options.Has(zset.VersionOption) && changes.Key == nil:
		return nil, operator.BadOption(zset.VersionOption, `versionCol needs keyCol="…", the columns by which a row replaces another`)
	case options.Has("retain") && changes.Retain < time.Microsecond:
		return nil, operator.BadOption("retain", `with a retain of 0 no row would be in the table; give it a length, such as "7 days", or leave it out to keep rows for ever`)
	case options.Has("retain") && !options.Has("eventTime"):
		return nil, operator.BadOption("retain", `retain needs eventTime="…", the column that holds each row's time`)
	case changes.Key == nil && changes.Retain == 0:
		return nil, nil
	}
	return changes, nil
}
