package docker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
)

const mostPartitions = 3

// edition is the settings at the top of the script.
type edition struct{ version, parallelism, factor int }

// writeScript makes the next version, with the other settings as they stand.
func (c *chaos) writeScript() {
	c.version++
	text, err := os.ReadFile("testdata/chaos.byzer")
	check(c.t, err)
	script := string(text)
	for name, value := range map[string]int{"version": c.version, "parallelism": c.parallelism, "factor": c.factor} {
		script = strings.Replace(script, name+` = "1"`, fmt.Sprintf(`%s = "%d"`, name, value), 1)
	}
	check(c.t, os.WriteFile(c.script, []byte(script), 0o644))
}

// rescale submits an edit with another parallelism, and restarts the sound workers one by one while it takes over.
func rescale(c *chaos) (string, []string) {
	c.parallelism = c.parallelism%mostPartitions + 1
	c.writeScript()
	docker(c.t, "start", c.ids["submit"])
	for _, worker := range c.workers[2:] {
		docker(c.t, "restart", "-t", "2", c.ids[worker])
	}
	c.exited("submit")
	c.awaitVersion()
	return fmt.Sprintf("rolled out version %d with parallelism %d", c.version, c.parallelism), nil
}

// startRebuild returns once a rebuild is stored, so that the faults which follow hit the workers that read its history.
func (c *chaos) startRebuild() {
	c.factor++
	c.writeScript()
	id := docker(c.t, "run", "--detach", "--pull=never", "--network", c.network(), "--volumes-from", c.ids["submit"], image("tidemark"),
		"submit", "/scripts/chaos.byzer", "--rebuild", "--replicas=3", "--nats=nats://"+strings.Join(c.servers, ":4222,nats://")+":4222")
	c.ids["rebuild"] = id
	c.t.Cleanup(func() {
		if c.t.Failed() {
			c.t.Log(printedBy(id))
		}
		docker(c.t, "rm", "--force", id)
	})
	eventually(c.t, "the rebuild to be stored", func(context.Context) error {
		if printed := printedBy(id); !strings.Contains(printed, "submitted: a rebuild") {
			return fmt.Errorf("submit has printed: %s", printed)
		}
		return nil
	})
}

// printedBy is what a container has written, its errors included.
func printedBy(id string) string {
	out, _ := execute(nil, "sh", "-c", `docker logs "$0" 2>&1`, id) // an error is in the text
	return out
}

func (c *chaos) awaitVersion() {
	eventually(c.t, fmt.Sprint("version ", c.version, " to take over"), func(ctx context.Context) error {
		last, err := c.last(ctx, "out.rows")
		return errors.Join(err, expect(last.Version, c.version))
	})
	if id := c.ids["rebuild"]; id != "" && strings.TrimSpace(docker(c.t, "wait", id)) != "0" {
		c.t.Fatalf("submit --rebuild has not outlasted the faults: %s", printedBy(id))
	}
}
