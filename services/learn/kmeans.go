package learn

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"

	"github.com/tidemark/tidemark/internal/sql/scalar"
	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	mostClusters = 10_000
	// One start may end in a poor local optimum, so the best of several is kept.
	starts = 5
)

var kMeans = &algorithm{
	name: "KMeans", help: "Finds k clusters. The prediction is the number of the nearest, from 0.",
	parameters: []operator.Option{
		{Name: "k", Kind: operator.Count, Default: "2", Help: "The number of clusters; fewer if there are fewer distinct rows."},
		{Name: "seed", Kind: operator.Number, Default: "0", Help: "The same seed and rows give the same clusters."},
		{Name: "maxIter", Kind: operator.Count, Default: "20", Help: "The most iterations."},
		{Name: "tol", Kind: operator.Number, Default: "1e-4", Help: "It stops once no center moves further than this."},
		{Name: "distanceMeasure", Choices: []string{"euclidean"}, Help: "How distance is measured."},
		{Name: "initMode", Choices: []string{"k-means||", "random"}, Help: "Accepted; the start is always k-means++."},
		{Name: "initSteps", Kind: operator.Count, Help: "Accepted and ignored."},
	},
	fit:      fitKMeans,
	measure:  measureClusters,
	function: nearestCluster,
	outputs: func(m *model, vector string) []output {
		return []output{{m.Parameters.Text("predictionCol"), nearestCluster(m, vector)}}
	},
}

func nearestCluster(m *model, vector string) string {
	distances := make([]string, len(m.Vectors))
	for i, center := range m.Vectors {
		distances[i] = "list_distance(__x, " + numbers(center) + ")"
	}
	nearest := scalar.Let("__d", "["+strings.Join(distances, ", ")+"]", "list_position(__d, list_min(__d)) - 1")
	return scalar.Let("__x", vector, "case when __x is not null then "+nearest+"::integer end")
}

func fitKMeans(ctx context.Context, data *examples, parameters operator.Options) (*model, error) {
	k := parameters.Count("k")
	if k > mostClusters {
		return nil, operator.BadOption("k", "k is at most %d", mostClusters)
	}
	random := rand.New(rand.NewPCG(math.Float64bits(parameters.Number("seed")), 0))
	best, least := &model{}, 0.0
	for start := range starts {
		centers := spread(data, int(k), random)
		for range parameters.Count("maxIter") {
			if moved := recenter(data, centers); moved <= parameters.Number("tol") || ctx.Err() != nil {
				break
			}
		}
		if cost := cost(data, centers); start == 0 || cost < least {
			best.Vectors, least = centers, cost
		}
	}
	return best, ctx.Err()
}

// spread picks rows as centers, each the likelier the further it is from those before it.
func spread(data *examples, k int, random *rand.Rand) [][]float64 {
	var centers [][]float64
	chances := slices.Clone(data.weights)
	for len(centers) < k && floats.Sum(chances) > 0 {
		picked, rest := 0, random.Float64()*floats.Sum(chances)
		for i, chance := range chances {
			if chance > 0 && rest >= 0 {
				picked, rest = i, rest-chance
			}
		}
		centers = append(centers, slices.Clone(data.row(picked)))
		for i, w := range data.weights {
			if chance := w * squaredDistance(data.row(i), data.row(picked)); len(centers) == 1 || chance < chances[i] {
				chances[i] = chance
			}
		}
	}
	return centers
}

// recenter moves each center to the mean of its rows, and returns the longest move.
func recenter(data *examples, centers [][]float64) (moved float64) {
	for c, cluster := range summarize(data, centers) {
		if cluster.weight > 0 {
			moved, centers[c] = max(moved, floats.Distance(centers[c], cluster.mean, 2)), cluster.mean
		}
	}
	return moved
}

type cluster struct {
	mean   []float64
	rows   int
	weight float64
	// variance is the mean squared distance of the rows from their mean.
	variance float64
}

func summarize(data *examples, centers [][]float64) []cluster {
	clusters := make([]cluster, len(centers))
	for c := range clusters {
		clusters[c].mean = make([]float64, data.width)
	}
	for i, w := range data.weights {
		c, distance := nearest(centers, data.row(i))
		floats.AddScaled(clusters[c].mean, w, data.row(i))
		clusters[c].rows++
		clusters[c].weight += w
		clusters[c].variance += w * distance
	}
	for c := range clusters {
		if cluster := &clusters[c]; cluster.weight > 0 {
			floats.Scale(1/cluster.weight, cluster.mean)
			cluster.variance = max(0, cluster.variance/cluster.weight-squaredDistance(cluster.mean, centers[c]))
		}
	}
	return clusters
}

func nearest(centers [][]float64, row []float64) (index int, distance float64) {
	distance = math.Inf(1)
	for c, center := range centers {
		if d := squaredDistance(center, row); d < distance {
			index, distance = c, d
		}
	}
	return index, distance
}

func squaredDistance(a, b []float64) (sum float64) {
	for j, x := range a {
		sum += (x - b[j]) * (x - b[j])
	}
	return sum
}

func cost(data *examples, centers [][]float64) (sum float64) {
	for i, w := range data.weights {
		_, distance := nearest(centers, data.row(i))
		sum += w * distance
	}
	return sum * data.totalWeight
}

// measureClusters gives the silhouette on squared distances, as Spark does.
func measureClusters(m *model, data *examples) []metric {
	clusters := summarize(data, m.Vectors)
	var silhouette float64
	for i, w := range data.weights {
		own, _ := nearest(m.Vectors, data.row(i))
		inside, outside := 0.0, math.Inf(1)
		for c, cluster := range clusters {
			if distance := squaredDistance(data.row(i), cluster.mean) + cluster.variance; c == own {
				inside = distance * cluster.weight / (cluster.weight - w)
			} else if cluster.weight > 0 {
				outside = min(outside, distance)
			}
		}
		if clusters[own].rows > 1 {
			silhouette += w * (outside - inside) / max(inside, outside)
		}
	}
	return []metric{{"silhouette", silhouette, false}, {"cost", cost(data, m.Vectors), true}}
}
