package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/internal/serving/intercept"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Registry wraps operators, so that each call gets a node that has been admitted.
func (d *Database) Registry(all operator.Registry) operator.Registry {
	guarded := make(operator.Registry, len(all))
	for i, real := range all {
		admit := func(node *operator.Node) (*operator.Node, error) { return d.admit(real, node) }
		guarded[i] = intercept.Spec(real, admit)
		if newSource := guarded[i].Source; newSource != nil {
			guarded[i].Source = func(ctx context.Context, env *operator.Env, node *operator.Node) (operator.Source, error) {
				source, err := newSource(ctx, env, node)
				if err == nil && real.Footprint(node).Watches {
					source = watched{source, node, admit}
				}
				return source, err
			}
		}
	}
	return guarded
}

// admit checks a node's footprint against the user's grants, and gives a copy of it with real paths.
func (d *Database) admit(spec *operator.Spec, node *operator.Node) (_ *operator.Node, err error) {
	if spec.Path != "" && spec.Touches == nil {
		return nil, fmt.Errorf("%s %s is off on this server, as it does not declare what its path reaches; its author must set "+
			"Touches in its operator.Spec: operator.TouchesFiles for a file or a folder, or else its subjects, bucket or database", spec.Verb, spec.Name)
	}
	for name, value := range node.Options {
		if err := d.sandbox.MayExpand(value); err != nil {
			return nil, operator.BadOption(name, "%w", err)
		}
	}
	footprint, admitted := spec.Footprint(node), intercept.At(node, node.Path)
	for _, name := range footprint.FileOptions {
		if node.Options.Has(name) {
			if admitted.Options[name], err = d.path(node.Options.Text(name)); err != nil {
				return nil, operator.BadOption(name, "%w", err)
			}
		}
	}
	if footprint.Files {
		admitted.Path, err = d.path(node.Path)
	}
	switch {
	case footprint.Files && admitted.Path == d.sandbox.Home && node.Verb == operator.Save:
		err = fmt.Errorf("%s is your whole folder; save to a folder inside it, such as /out", node.Path)
	case footprint.Stdin:
		err = errors.New("the server has no standard input; upload a file, or load jsonStr.`variable`")
	case footprint.Stdout && spec.Name != session.PrintFormat: // which the server turns to the user's page
		err = errors.New("the server has no standard output; end the script with the table, or save it and download the file")
	}
	if err = cmp.Or(err, d.sandbox.admitNATS(footprint), d.sandbox.admitDatabase(footprint)); err == nil && spec.Confine != nil {
		err = spec.Confine(admitted)
	}
	if err != nil {
		return nil, err
	}
	return admitted, nil
}

// path lets a session save to the database's own scratch files, as it does to read a flow's table.
func (d *Database) path(path string) (string, error) {
	if folder, name := filepath.Split(path); name != "" && strings.Trim(name, "0123456789") == "" && slices.Contains(d.Scratch.Folders(), filepath.Clean(folder)) {
		return path, nil
	}
	return d.sandbox.Path(path)
}

// watched admits a watched folder before each look at it, as a link may have been put there since.
// It passes on the methods that a source may have beside Ready and Read.
type watched struct {
	operator.Source
	node  *operator.Node
	admit intercept.Rewrite
}

func (w watched) Read(ctx context.Context, step *operator.Step) error {
	if _, err := w.admit(w.node); err != nil {
		return err
	}
	return w.Source.Read(ctx, step)
}

func (w watched) State() any {
	if source, ok := w.Source.(operator.Stateful); ok {
		return source.State()
	}
	return new(struct{})
}

func (w watched) Acknowledge(ctx context.Context) error {
	if source, ok := w.Source.(operator.Acknowledger); ok {
		return source.Acknowledge(ctx)
	}
	return nil
}

func (w watched) Close() error {
	if source, ok := w.Source.(io.Closer); ok {
		return source.Close()
	}
	return nil
}
