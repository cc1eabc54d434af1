package learn_test

import (
	"encoding/json"
	"math"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/internal/testkit/sessiontest"
	"github.com/tidemark/tidemark/services/learn"
)

// start makes the table data, with the features x and the label y.
func start(t *testing.T, xs, ys string) *sessiontest.Session {
	t.Helper()
	s := sessiontest.New(t, session.Config{Registry: learn.Specs()})
	var rows []string
	for i, x := range strings.Fields(xs) {
		rows = append(rows, "("+x+", "+strings.Fields(ys)[i]+")")
	}
	s.Output("select * from (values " + strings.Join(rows, ", ") + ") v(x, y) as raw; select [x] as features, y as label from raw as data")
	return s
}

// reports checks the numbers in rows of what train gives.
func reports(t *testing.T, s *sessiontest.Session, statement string, tolerance float64, want map[string][]float64) {
	t.Helper()
	got := map[string][]float64{}
	for line := range strings.Lines(s.Output(statement)) {
		var row struct{ Name, Value string }
		var numbers []float64
		if json.Unmarshal([]byte(line), &row) == nil && json.Unmarshal([]byte("["+strings.NewReplacer("[", "", "]", "").Replace(row.Value)+"]"), &numbers) == nil {
			got[row.Name] = numbers
		}
	}
	for name, numbers := range want {
		if !floats.EqualApprox(got[name], numbers, tolerance) {
			t.Errorf("%s\n%s is %v, want %v", statement, name, got[name], numbers)
		}
	}
}

// The first set of Anscombe's quartet, whose line is 3.0001 + 0.5001x.
func TestLeastSquares(t *testing.T) {
	s := start(t, "10 8 13 9 11 14 6 4 12 7 5", "8.04 6.95 7.58 8.81 8.33 9.96 7.24 4.26 10.84 4.82 5.68")
	reports(t, s, "train data as LinearRegression.`m`", 1e-4, map[string][]float64{"coefficients": {0.5001}, "intercept": {3.0001}, "r2": {0.6665}})
	reports(t, s, "select [x, 7, 2 * x + 1000000000] as f, y from raw as wide; train wide as LinearRegression.`m` where `fitParam.0.featuresCol`='f' and labelCol='y'",
		1e-4, map[string][]float64{"coefficients": {0.25005, 0, 0.12502}, "r2": {0.6665}})
}

// With one feature a penalty has a closed form. Here x has deviation 2, y has 6, and their covariance is 12.
func TestPenalties(t *testing.T) {
	s := start(t, "1 5", "0 12")
	for options, slope := range map[string]float64{
		"regParam='3'": 12 / (4 + 3.0/6*4),
		"regParam='3' and standardization='false'": 12 / (4 + 3.0/6),
		"regParam='3' and elasticNetParam='1'":     (12 - 3*2) / 4.0,
		"regParam='3' and elasticNetParam='0.5'":   (12 - 1.5*2) / (4 + 1.5/6*4),
		"regParam='7' and elasticNetParam='1'":     0,
	} {
		reports(t, s, "train data as LinearRegression.`m` where "+options, 1e-6, map[string][]float64{"coefficients": {slope}, "intercept": {6 - 3*slope}})
	}
	reports(t, s, "train data as LinearRegression.`m` where fitIntercept='false'", 1e-9, map[string][]float64{"coefficients": {60.0 / 26}, "intercept": {0}})
}

func TestWeightsCountAsRepeatedRows(t *testing.T) {
	s := start(t, "0 0 1", "0 4 5")
	reports(t, s, "select *, case when label = 4 then 3 else 1 end as w from data as weighed; train weighed as LinearRegression.`m` where weightCol='w'",
		1e-9, map[string][]float64{"coefficients": {2}, "intercept": {3}})
}

// With a feature of 0 or 1, the fitted probabilities are the frequencies: here 1/4 and 4/5.
func TestLogisticRegression(t *testing.T) {
	s := start(t, "0 0 0 0 1 1 1 1 1", "0 0 0 1 0 1 1 1 1")
	reports(t, s, "train data as LogisticRegression.`m`", 1e-5,
		map[string][]float64{"intercept": {math.Log(1.0 / 3)}, "coefficients": {math.Log(12)}, "accuracy": {7.0 / 9}})
	s.Prints("register LogisticRegression.`m` as p; select round(list_last(p([1])), 4) as p, p(null) as none as out", `{"p":0.8,"none":null}`)
	s.Prints("predict data as LogisticRegression.`m` as p; select sum(prediction) as n from p as out", `{"n":5.0}`)

	// A lasso of 1/18 moves half a row from one frequency to the other: 1.5/4 and 3.5/5.
	reports(t, s, "train data as LogisticRegression.`m` where regParam='0.0555555556' and elasticNetParam='1' and standardization='false'", 1e-5,
		map[string][]float64{"intercept": {math.Log(1.5 / 2.5)}, "coefficients": {math.Log(3.5 / 1.5 / (1.5 / 2.5))}})
	s.Prints("train data as LogisticRegression.`m` where threshold='0.9'; predict data as LogisticRegression.`m` as p; select max(prediction) as n from p as out", `{"n":0.0}`)
}

func TestSeveralClasses(t *testing.T) {
	s := start(t, "0 0 0 0 1 1 1 1 1", "0 0 1 2 0 1 2 2 2")
	s.Prints("train data as LogisticRegression.`m`; predict data as LogisticRegression.`m` as p;"+
		"select distinct prediction, list_transform(probability, lambda v: round(v, 4)) as p from p order by 1 as out",
		`{"prediction":0.0,"p":[0.5,0.25,0.25]}`, `{"prediction":2.0,"p":[0.2,0.2,0.6]}`)
}

func TestClassesThatDoNotOverlap(t *testing.T) {
	s := start(t, "1000 2000 8000 9000", "0 0 1 1")
	s.Prints("train data as LogisticRegression.`m`; register LogisticRegression.`m` as p; select p([1e9]) as p as out", `{"p":[0.0,1.0]}`)
}

func TestKMeans(t *testing.T) {
	s := start(t, "0 2 10 12 100 102", "0 0 1 1 2 2")
	reports(t, s, "train data as KMeans.`m` where `fitParam.0.k`='3' and seed='7'", 1e-9, map[string][]float64{
		"cost": {6}, "silhouette": {1 - (4.0/122+4.0/82+4.0/82+4.0/122+4.0/7922+4.0/8282)/6},
	})
	s.Prints("predict data as KMeans.`m` as p; register KMeans.`m` as cluster;"+
		"select count(distinct prediction) as clusters, count(distinct (label, prediction)) as pairs, bool_and(cluster(features) = prediction) as same from p as out",
		`{"clusters":3,"pairs":3,"same":true}`)
	reports(t, s, "train data as KMeans.`m` where k='50'", 1e-9, map[string][]float64{"cost": {0}})
}

func TestVersionsAndGroups(t *testing.T) {
	s := start(t, "1 2", "10 20")
	s.Output("select [3] as features, 15 as label as flat;" +
		"train data as LinearRegression.`m` where `fitParam.1.regParam`='1e9' and evaluateTable='flat';" +
		"select features, -label as label from data as other; train other as LinearRegression.`m` where keepVersion='true'")
	for options, want := range map[string]string{"": "-30.0", "where modelVersion='0'": "15.0", "where modelVersion='0' and algIndex='0'": "30.0"} {
		s.Prints("register LinearRegression.`m` as f "+options+"; select round(f([3]), 3) as y as out", `{"y":`+want+`}`)
	}
}

func TestMistakes(t *testing.T) {
	s := start(t, "1 2 null", "0.5 1 2")
	s.Fails("train data as KMeans.`m`", "row 3 of table data", "NULL")
	s.Output("select * from data limit 2 as data; train data as LinearRegression.`m`")
	s.Write("broken/model-0.json", `{"format": 1, "algorithm": "KMeans", "models": [null]}`)
	s.Fails("train data as KMeans.`m` where `fitParam.2.maxIters`='2'", "s.byzer:1:33:", "did you mean maxIter")
	s.Fails("train raw as KMeans.`m`", "featuresCol", "x, y")
	s.Fails("train data as LogisticRegression.`m`", "whole numbers", "0.5")
	s.Fails("select * from data where false as none; train none as KMeans.`m`", "no rows")
	s.Fails("register KMeans.`m` as f", "is a LinearRegression")
	s.Fails("register KMeans.`broken` as f", "train it again")
	t.Setenv("SECRET", "features")
	s.Write("nosy/model-0.json", `{"format": 1, "algorithm": "KMeans", "models": [{"vectors": [[1]], "parameters": {"featuresCol": "${env.SECRET}"}}]}`)
	s.Fails("predict data as KMeans.`nosy` as out", "train it again")
	s.Fails("train data as KMeans.`k` where featuresCol='${env.SECRET}'", "cannot come from the environment")
	s.Fails("predict data as KMeans.`nowhere` as out", "no model in nowhere")
	s.Fails("register LinearRegression.`m` as f; select f([1, 2]) as y as out", "takes 1 features, but a row has 2")
	s.Prints("select f([null]) as y as out", `{"y":null}`)
}
