package deploy

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/localpath"
	"github.com/tidemark/tidemark/internal/secret"
	"github.com/tidemark/tidemark/pkg/operator"
)

// The folders of a container that are not named by the script.
const (
	workFolder        = "/work"
	scriptsFolder     = "/scripts"
	credentialsFolder = "/credentials"
)

// mount is a folder of the host, or a claim, and its place in a container.
type mount struct {
	Source, Target string
	Writable       bool
}

// use is what an operator does with a path.
type use int

const (
	reads use = iota
	watches
	movesFiles
	// replaces needs the folder above, as a save renames what it has made into place.
	replaces
)

// mounts lists the folders that these nodes need.
func (s *scripts) mounts(registry operator.Registry, nodes []operator.Node) (mounts []mount) {
	for _, node := range nodes {
		spec, _ := registry.Find(node.Verb, node.Operator)
		footprint, how := spec.Footprint(&node), reads
		switch {
		case node.Verb == operator.Save || node.Verb == operator.Train:
			how = replaces
		case slices.ContainsFunc(footprint.MovesTo, node.Options.Has):
			how = movesFiles
		case footprint.Watches:
			how = watches
		}
		if footprint.Files {
			mounts = append(mounts, s.mountFor(node.Path, how))
		}
		for _, option := range footprint.FileOptions {
			how = reads
			if slices.Contains(footprint.MovesTo, option) {
				how = movesFiles
			}
			// A path from the environment is not known until the container starts.
			if path := node.Options[option]; path != "" && secret.Variables(path) == nil {
				mounts = append(mounts, s.mountFor(path, how))
			}
		}
	}
	return mounts
}

func (s *scripts) mountFor(path string, how use) mount {
	m, path := mount{Writable: how >= movesFiles}, strings.TrimPrefix(path, "file://")
	switch {
	case s.beside(path):
		path = filepath.Clean(path)
		if how == reads {
			s.read = append(s.read, path)
		} else {
			s.changed = append(s.changed, path)
		}
		s.reach(path)
		m.Target = scriptsFolder // its source is known once every path has been seen
	case filepath.IsLocal(path):
		m.Source, m.Target = s.here, workFolder
	default:
		folder := folderOf(filepath.Clean(path), how)
		m.Source, m.Target = resolve(s.here, folder), resolve(workFolder, folder)
	}
	return m
}

// folderOf is the folder to mount for a file, a folder or a glob.
func folderOf(path string, how use) string {
	if wildcard := strings.IndexAny(path, "*?[{"); wildcard >= 0 {
		return filepath.Dir(path[:wildcard] + "x")
	}
	info, err := os.Stat(path)
	isFile := err == nil && !info.IsDir() || err != nil && filepath.Ext(path) != ""
	if parent := filepath.Dir(path); (isFile || how == replaces) && !isContainersOwn(resolve(workFolder, parent)) {
		return parent
	}
	return path
}

// isContainersOwn says that a mount there would hide the program, its certificates or its scratch files.
func isContainersOwn(folder string) bool {
	return slices.Contains([]string{"/", "/tmp", "/etc", "/tidemark", credentialsFolder}, folder)
}

// mergeMounts leaves only the outermost folders, so that all containers agree on the volume that holds a path.
func (d *deployment) mergeMounts() error {
	var outermost []mount
	for _, m := range slices.SortedFunc(slices.Values(d.Submit.Mounts), byTarget) {
		m.Source = cmp.Or(m.Source, d.scripts.root)
		switch i := slices.IndexFunc(outermost, func(outer mount) bool { return localpath.Within(m.Target, outer.Target) }); {
		case i < 0 && !isContainersOwn(m.Target):
			outermost = append(outermost, m)
		case i < 0 || m.Source != filepath.Join(outermost[i].Source, strings.TrimPrefix(m.Target, outermost[i].Target)):
			return fmt.Errorf("the script's files cannot be mounted at %s, which a container uses for others; keep them in another folder, or use relative paths", m.Target)
		}
	}
	merge := func(c *container) {
		merged := map[string]mount{}
		for _, m := range c.Mounts {
			outer := outermost[slices.IndexFunc(outermost, func(outer mount) bool { return localpath.Within(m.Target, outer.Target) })]
			outer.Writable = m.Writable || merged[outer.Target].Writable
			merged[outer.Target] = outer
		}
		c.Mounts = slices.SortedFunc(maps.Values(merged), byTarget)
	}
	merge(&d.Submit)
	for i := range d.Workers {
		merge(&d.Workers[i])
	}
	return nil
}

func byTarget(a, b mount) int { return cmp.Compare(a.Target, b.Target) }
