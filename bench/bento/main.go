// Bento is the peer that the benchmark compares with. It is a module of its own, so that nothing else needs its dependencies.
package main

import (
	"context"

	_ "github.com/warpstreamlabs/bento/public/components/nats"
	_ "github.com/warpstreamlabs/bento/public/components/pure"
	"github.com/warpstreamlabs/bento/public/service"
)

func main() { service.RunCLI(context.Background()) }
