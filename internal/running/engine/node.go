package engine

import (
	"github.com/tidemark/tidemark/pkg/operator"
)

// File is a scratch file, and its place in a log once it is stored.
type File struct {
	Path  string `msgpack:"-"`
	Rows  int64  `msgpack:"rows,omitempty"`
	Bytes int64  `msgpack:"bytes"`
	First uint64 `msgpack:"first"`
	Last  uint64 `msgpack:"last"`
}

// Delivery is what one port carries from one service to another: Parquet files, in order.
type Delivery struct {
	Files             []*File `msgpack:"files,omitempty"`
	operator.Progress `msgpack:",inline"`
}

// Add appends what the same port carried later.
func (d *Delivery) Add(later Delivery) {
	d.Files = append(d.Files, later.Files...)
	datasets := later.Datasets
	if n := len(d.Datasets); n > 0 && len(datasets) > 0 && d.Datasets[n-1].Number == datasets[0].Number {
		datasets = datasets[1:]
	}
	d.Datasets = append(d.Datasets, datasets...)
	d.Marks = append(d.Marks, later.Marks...)
	if later.Streams != nil {
		d.Streams = later.Streams
	}
	d.LastDataset, d.EventTime, d.End = later.LastDataset, later.EventTime, later.End
}
