package session

import (
	"slices"
	"strings"
)

// substitutes has the formats, operators and commands that only Byzer has, in lower case, and the nearest thing to them.
var substitutes = []struct{ names, instead string }{
	{"kafka kafka8 kafka9 adhockafka binlog !kafkatool", "streams are on NATS: use jetstream.`subject`"},
	{"delta hive orc avro iceberg hudi rate !delta", "store tables as parquet.`folder`, with partitionBy if need be"},
	{"mockstream", "feed a stream with stdin.`` or tidemark publish, or load jsonStr.`variable`"},
	{"streamparquet streamjdbc", "a stream is saved as any table is: use parquet or jdbc"},
	{"es solr hbase mongo mongodb redis", "use jdbc for PostgreSQL, kv for a NATS bucket, or files"},
	{"rest http crawlersql", `fetch the data into a file with set … where type="shell", and load that`},
	{"xml libsvm image binaryfile", "convert the files to csv, json or parquet, or read their lines with text"},
	{"scriptudf", "write the function as a SQL expression, in a variable or a macro if it is used often, or as an operator in Go"},
	{"ray pythonalg pythoncommand pythonparallelext !python !ray !pyinclude", "it runs no Python: write SQL, or an operator in Go"},
	{"randomforest gbts gbtclassifier naivebayes lsvm xgboostext decisiontree automl", "the classifier it has is LogisticRegression"},
	{"randomforestregressor gbtregressor", "the regressor it has is LinearRegression"},
	{"als alsinplace lda fpgrowth word2vec word2vecinplace tfidf tfidfinplace", "its algorithms are LinearRegression, LogisticRegression and KMeans"},
	{"scalerinplace normalizeinplace discretizer stringindex datasummary treebuildext", "write it as a select"},
	{"!tablerepartition", "a query uses every core by itself; partitionBy splits a save"},
	{"cacheext", "use !cache table;"},
	{"!runscript", "put the statements in a variable and call it as a macro"},
	{"!profiler", "use !explain table; or tidemark explain"},
	{"!plugin", "operators are added in Go, in a main of your own"},
	{"!split", "use run t as RateSampler.`` where sampleRate=\"0.8,0.2\" as out;"},
	{"!callback", "finished marks are announced on tidemark.trigger.<flow>.<name>"},
	{"modelparams modelexample modellist", "use !show et; and !show et/params/NAME;"},
	{"modelexplain", "train gives the parameters, coefficients and metrics as its table"},
	{"!assertnotnull !assertnotnullthrow !assertcondition !assertconditionthrow", "count the offending rows in a select, and check that with !assert"},
	{"!assertuniquekey !assertuniquekeythrow !assertuniquekeys !assertuniquekeysthrow", "select count(*) and count(distinct …), and compare them with !assert"},
	{"!lasttablename", "keep the table's name in a variable"},
	{"!savefile", "save the table as text"},
}

// lacking is what to use in place of a feature of Byzer's, or "" if the name is none.
func lacking(name string) string {
	for _, s := range substitutes {
		if slices.Contains(strings.Fields(s.names), strings.ToLower(name)) {
			return s.instead
		}
	}
	return ""
}
