package learn

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/optimize"

	"github.com/tidemark/tidemark/pkg/operator"
)

// regressionParameters are those that linear and logistic regression share.
var regressionParameters = []operator.Option{
	{Name: "regParam", Kind: operator.Number, Default: "0.0", Help: "The strength of the penalty on large coefficients."},
	{Name: "elasticNetParam", Kind: operator.Number, Default: "0.0", Help: "The penalty's mix, from 0 for ridge to 1 for lasso."},
	{Name: "fitIntercept", Kind: operator.Bool, Default: "true", Help: "Whether the model has a constant term."},
	{Name: "standardization", Kind: operator.Bool, Default: "true", Help: "Whether the penalty is on features scaled to deviation 1."},
	{Name: "maxIter", Kind: operator.Count, Default: "100", Help: "The most iterations of the solver."},
	{Name: "tol", Kind: operator.Number, Default: "1e-6", Help: "The solver stops at a smaller change."},
	{Name: "aggregationDepth", Kind: operator.Count, Help: "Accepted and ignored."},
}

// penalty is the weight of each scaled coefficient's absolute value, and of half its square.
type penalty struct{ lasso, ridge []float64 }

func newPenalty(parameters operator.Options, s scaling) (penalty, error) {
	strength, mix := parameters.Number("regParam"), parameters.Number("elasticNetParam")
	p := penalty{make([]float64, len(s.deviation)), make([]float64, len(s.deviation))}
	if !finite(strength) || strength < 0 {
		return p, operator.BadOption("regParam", "regParam is 0 or more")
	}
	if !finite(mix) || mix < 0 || mix > 1 {
		return p, operator.BadOption("elasticNetParam", "elasticNetParam is between 0 and 1")
	}
	for j, deviation := range s.deviation {
		if parameters.Bool("standardization") || deviation == 0 {
			deviation = 1
		}
		p.lasso[j], p.ridge[j] = strength*mix/deviation, strength*(1-mix)/(deviation*deviation)
	}
	return p, nil
}

func (p penalty) sparse() bool { return floats.Max(p.lasso) > 0 }

// smooth is a function to minimize. It fills in its gradient at x.
type smooth func(gradient, x []float64) float64

// minimize finds the least of f plus the lasso penalty.
func minimize(ctx context.Context, f smooth, p penalty, parameters operator.Options) ([]float64, error) {
	iterations, tolerance := int(min(parameters.Count("maxIter"), 1e7)), parameters.Number("tol")
	if p.sparse() {
		// A proximal step does far less than one of Spark's quasi-Newton iterations.
		return shrink(ctx, f, p.lasso, 100*iterations, tolerance/100)
	}
	// The solver asks for the value and the gradient apart, and one pass over the rows gives both.
	var at []float64
	var value float64
	gradient := make([]float64, len(p.lasso))
	evaluate := func(x []float64) float64 {
		if !slices.Equal(x, at) {
			at, value = slices.Clone(x), f(gradient, x)
		}
		return value
	}
	result, err := optimize.Minimize(optimize.Problem{
		Func:   evaluate,
		Grad:   func(into, x []float64) { evaluate(x); copy(into, gradient) },
		Status: func() (optimize.Status, error) { return optimize.NotTerminated, ctx.Err() },
	}, make([]float64, len(p.lasso)), &optimize.Settings{MajorIterations: iterations + 1, GradientThreshold: tolerance / 100}, &optimize.LBFGS{})
	if result == nil {
		return nil, err
	}
	// A line search that fails has run out of digits, and the best point so far stands.
	return result.X, ctx.Err()
}

// shrink is accelerated proximal gradient descent, which sets coefficients to exactly 0.
func shrink(ctx context.Context, f smooth, lasso []float64, iterations int, tolerance float64) ([]float64, error) {
	vector := func() []float64 { return make([]float64, len(lasso)) }
	x, from, next, move, gradient, nextGradient := vector(), vector(), vector(), vector(), vector(), vector()
	step, momentum := 4.0, 0.0
	for ; iterations > 0 && ctx.Err() == nil; iterations-- {
		f(gradient, from)
		for ; ; step /= 2 {
			for j := range next {
				moved := from[j] - step*gradient[j]
				next[j] = math.Copysign(max(0, math.Abs(moved)-step*lasso[j]), moved) + 0
			}
			f(nextGradient, next)
			floats.SubTo(move, next, from)
			if curve := floats.Dot(nextGradient, move) - floats.Dot(gradient, move); curve*step <= floats.Dot(move, move) || step < 1e-30 {
				break
			}
		}
		if floats.Norm(move, math.Inf(1)) <= tolerance*step {
			return next, nil
		}
		// Momentum starts afresh when it has carried the point uphill.
		momentum++
		if floats.Dot(move, next) < floats.Dot(move, x) {
			momentum = 0
		}
		for j := range x {
			from[j], x[j] = next[j]+momentum/(momentum+3)*(next[j]-x[j]), next[j]
		}
	}
	return x, ctx.Err()
}
