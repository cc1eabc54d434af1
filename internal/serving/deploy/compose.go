package deploy

import (
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// composeFile is what compose.tmpl prints.
type composeFile struct {
	*deployment
	Servers []server
	Routes  string
}

// server is a NATS server, and the variable that overrides its port on the host.
type server struct {
	Name, PortVariable string
	Port               int
}

// Compose prints a compose file that is to be saved in the working folder.
func Compose(w io.Writer, flow Flow, options Options) error {
	d, err := describe(flow, options)
	if err != nil {
		return err
	}
	file := composeFile{deployment: d}
	var urls, routes []string
	for i := range d.Nodes {
		s := server{Name: "nats", PortVariable: "NATS_PORT", Port: 4222 + i}
		if d.Nodes > 1 {
			s.Name, s.PortVariable = fmt.Sprint("nats-", i+1), fmt.Sprint("NATS_PORT_", i+1)
			routes = append(routes, "nats://"+s.Name+":6222")
			d.Settings["TIDEMARK_REPLICAS"] = "3"
		}
		file.Servers, urls = append(file.Servers, s), append(urls, "nats://"+s.Name+":4222")
		d.Settings["TIDEMARK_NATS"], file.Routes = strings.Join(urls, ","), strings.Join(routes, ",")
	}
	return templates.ExecuteTemplate(w, "compose.tmpl", file)
}

// Containers lists all that run Tidemark.
func (f composeFile) Containers() []container { return append([]container{f.Submit}, f.Workers...) }

// Binds is a container's folders and the files of its credentials.
func (f composeFile) Binds(c container) []mount {
	binds := slices.Clone(c.Mounts)
	for _, variable := range slices.Sorted(maps.Keys(f.Credentials)) {
		binds = append(binds, mount{Source: f.Credentials[variable], Target: f.Settings[variable]})
	}
	return binds
}

// OnHost spells a path as Compose wants it. Only one that the script spells out stays absolute.
func (f composeFile) OnHost(source, target string) string {
	relative, err := filepath.Rel(f.scripts.here, resolve(f.scripts.here, source))
	switch {
	case source == target || err != nil:
		return source
	case filepath.IsLocal(relative) && relative != ".":
		return "./" + relative
	}
	return relative
}
