package learn

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/localpath"
	"github.com/tidemark/tidemark/internal/sql/scalar"
	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	formatVersion = 1
	fileName      = "model-%d.json"
)

// version is one file of a model's folder: what one train statement learned.
type version struct {
	Format    int      `json:"format"`
	Algorithm string   `json:"algorithm"`
	Models    []*model `json:"models"`
}

// latest is the number of a folder's newest version, or -1.
func latest(folder string) int {
	newest := -1
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		var n int
		if _, err := fmt.Sscanf(entry.Name(), fileName, &n); err == nil && entry.Name() == fmt.Sprintf(fileName, n) {
			newest = max(newest, n)
		}
	}
	return newest
}

// save stores the version whole or not at all, and returns its path.
func (v version) save(folder string, keep bool) (string, error) {
	n := latest(folder)
	if keep || n < 0 {
		n++
	}
	content, err := json.Marshal(v)
	if err != nil {
		return "", fmt.Errorf("its coefficients overflowed, so scale the features down: %w", err)
	}
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return "", err
	}
	path := filepath.Join(folder, fmt.Sprintf(fileName, n))
	return path, localpath.WriteWhole(path, fmt.Sprintf("%s.%d.tmp", path, os.Getpid()), bytes.NewReader(content))
}

// load reads the model that a predict or a register asks for.
func (a *algorithm) load(node *operator.Node) (*model, error) {
	newest := latest(node.Path)
	if newest < 0 {
		return nil, fmt.Errorf("there is no model in %s; make one with: train t as %s.`%s`; (Spark's own model files cannot be read)", node.Path, a.name, node.Path)
	}
	n := newest
	if node.Options.Has("modelVersion") {
		n = int(node.Options.Number("modelVersion"))
	}
	path := filepath.Join(node.Path, fmt.Sprintf(fileName, n))
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, operator.BadOption("modelVersion", `%s has no version %d; the latest is %d, and keepVersion="true" keeps earlier ones`, node.Path, n, newest)
	} else if err != nil {
		return nil, err
	}
	var v version
	if json.Unmarshal(content, &v) != nil || v.Format != formatVersion || len(v.Models) == 0 || slices.ContainsFunc(v.Models, v.damaged) {
		return nil, fmt.Errorf("%s is not a model that this Tidemark can read; train it again", path)
	}
	if v.Algorithm != a.name {
		return nil, fmt.Errorf("the model in %s is a %s, not a %s", node.Path, v.Algorithm, a.name)
	}
	return v.choose(node.Options)
}

func (v version) damaged(m *model) bool {
	return m == nil || len(m.Vectors) == 0 || v.Algorithm != "KMeans" && len(m.Intercepts) != len(m.Vectors) ||
		slices.ContainsFunc(slices.Collect(maps.Values(m.Parameters)), readsEnvironment)
}

// readsEnvironment says whether an option would be filled in when it is read. A model's never is: its file could come from anyone.
func readsEnvironment(value string) bool { return strings.Contains(value, "${env.") }

func (v version) choose(options operator.Options) (*model, error) {
	if options.Has("algIndex") {
		for _, m := range v.Models {
			if float64(m.Index) == options.Number("algIndex") {
				return m, nil
			}
		}
		return nil, operator.BadOption("algIndex", "no model was trained with fitParam.%s", options.Text("algIndex"))
	}
	var names []string
	for _, metric := range v.Models[0].Metrics {
		names = append(names, metric.Name)
	}
	by := options.Text("autoSelectByMetric")
	if by == "" && names != nil {
		by = names[0]
	} else if by != "" && math.IsInf(v.Models[0].loss(by), 1) {
		return nil, operator.BadOption("autoSelectByMetric", "there is no metric %q; %s", by, operator.Suggest(by, names))
	}
	return slices.MinFunc(v.Models, func(a, b *model) int { return cmp.Compare(a.loss(by), b.loss(by)) }), nil
}

// loss is a metric turned so that less is better, or infinity if the model lacks it.
func (m *model) loss(name string) float64 {
	for _, metric := range m.Metrics {
		switch {
		case !strings.EqualFold(metric.Name, name):
		case metric.Loss:
			return metric.Value
		default:
			return -metric.Value
		}
	}
	return math.Inf(1)
}

// model is what was learned with one group of parameters.
type model struct {
	Index      int              `json:"algIndex"`
	Parameters operator.Options `json:"parameters"`
	// Vectors is the coefficients for each intercept, or the centers of the clusters.
	Vectors    [][]float64 `json:"vectors"`
	Intercepts []float64   `json:"intercepts,omitempty"`
	Metrics    []metric    `json:"metrics"`
}

type metric struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	// Loss says that less is better.
	Loss bool `json:"loss,omitempty"`
}

func (m *model) width() int { return len(m.Vectors[0]) }

// vector is an expression as doubles. It is NULL if any feature is, and fails if their number is wrong.
func (m *model) vector(expression string) string {
	message := operator.Literal(fmt.Sprintf("the model takes %d features, but a row has ", m.width()))
	return scalar.Let("__v", "("+expression+")::double[]", fmt.Sprintf(
		"case when len(__v) <> %d then error(%s || len(__v)) when list_count(__v) = %d then __v end", m.width(), message, m.width()))
}

func (m *model) margin(class int, vector string) string {
	return "(list_inner_product(" + vector + ", " + numbers(m.Vectors[class]) + ") + " + number(m.Intercepts[class]) + ")"
}

// number has an exponent, which makes it a double and not a decimal.
func number(x float64) string { return strconv.FormatFloat(x, 'e', -1, 64) }

func numbers(xs []float64) string {
	spelled := make([]string, len(xs))
	for i, x := range xs {
		spelled[i] = number(x)
	}
	return "[" + strings.Join(spelled, ", ") + "]"
}
