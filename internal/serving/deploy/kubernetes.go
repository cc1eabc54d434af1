package deploy

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"
)

// largestConfigMap is what kubectl apply can take, as it keeps a copy in an annotation of at most 256 KiB.
const largestConfigMap = 180 << 10

// manifests is what kubernetes.tmpl prints.
type manifests struct {
	*deployment
	Texts, Binaries []file
	// Revision changes with what submit is given. A Job cannot be changed, so it is part of the name.
	Revision string
}

// file is an entry of the ConfigMap.
type file struct{ Key, Path, Content string }

// pod is a container, with what its template needs beside it.
type pod struct {
	container
	All *manifests
}

// Kubernetes prints manifests for kubectl apply. The scripts, and what they load from ${scriptDir}, go into a ConfigMap.
func Kubernetes(w io.Writer, flow Flow, options Options) error {
	d, err := describe(flow, options)
	if err != nil {
		return err
	}
	d.Image = cmp.Or(d.Image, "tidemark")
	if d.Nodes > 0 {
		d.Settings["TIDEMARK_NATS"] = "nats://nats:4222"
	}
	m := &manifests{deployment: d}
	if err := m.addFiles(); err != nil {
		return err
	}
	// The ConfigMap also holds data, and a change to that is a change to the manifests.
	d.Submit.Arguments[slices.Index(d.Submit.Arguments, ifChanged)] += "=" + digest(fmt.Sprint(m.Texts, m.Binaries))
	var job strings.Builder
	if err := templates.ExecuteTemplate(&job, "pod", m.Pod(d.Submit)); err != nil {
		return err
	}
	m.Revision = digest(job.String())
	return templates.ExecuteTemplate(w, "kubernetes.tmpl", m)
}

func (m *manifests) addFiles() error {
	const remedy = "give it a path without ${scriptDir}, which then lies on a volume"
	if changed := m.scripts.changed; changed != nil {
		return fmt.Errorf("%s is written or watched, but the script's folder becomes a ConfigMap, which cannot change; %s", changed[0], remedy)
	}
	paths, size := slices.Clone(m.scripts.files), int64(0)
	for _, named := range m.scripts.read {
		found, err := filesAt(named)
		if err != nil {
			return err
		}
		paths = append(paths, found...)
	}
	slices.Sort(paths)
	for i, path := range slices.Compact(paths) {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		if size += info.Size(); size > largestConfigMap {
			return fmt.Errorf("with %s, the scripts and their files pass the %d KiB that fit a ConfigMap; if it is data, %s", path, largestConfigMap>>10, remedy)
		}
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		f := file{Key: fmt.Sprint("file-", i+1), Path: strings.TrimPrefix(m.scripts.inContainer(path), scriptsFolder+"/"), Content: string(content)}
		if utf8.Valid(content) {
			m.Texts = append(m.Texts, f)
		} else {
			f.Content = base64.StdEncoding.EncodeToString(content)
			m.Binaries = append(m.Binaries, f)
		}
	}
	return nil
}

// filesAt lists a file, or all that are in a folder or match a glob.
func filesAt(named string) (files []string, err error) {
	matches := []string{named}
	if _, err := os.Stat(named); err != nil {
		if matches, _ = filepath.Glob(named); matches == nil {
			return nil, err
		}
	}
	for _, match := range matches {
		err = cmp.Or(err, filepath.WalkDir(match, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
				files = append(files, path)
			}
			return err
		}))
	}
	return files, err
}

// Pod pairs a container with the manifests.
func (m *manifests) Pod(c container) pod { return pod{c, m} }

// Files lists all of the ConfigMap.
func (m *manifests) Files() []file { return slices.Concat(m.Texts, m.Binaries) }

// IsScripts says that the mount is the ConfigMap, and not a claim.
func (m mount) IsScripts() bool { return m.Target == scriptsFolder }

// Volume is the mount's name in a pod, and after the flow's name that of its claim.
func (m mount) Volume() string { return shortName(m.Target) }
