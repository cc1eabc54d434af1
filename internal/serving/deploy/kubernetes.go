package deploy

import (
	"cmp"
	"crypto/sha256"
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
	// poolFiles are those of them that a service loads, if there is a pool.
	poolFiles []file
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
	// This comes after the digest: a move to a pool, or back, is no reason to run the script again.
	if d.PoolSize > 0 {
		if err := m.pickPoolFiles(); err != nil {
			return err
		}
	}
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
	read, err := filesAt(m.scripts.read)
	if err != nil {
		return err
	}
	paths, size := slices.Concat(m.scripts.files, read), int64(0)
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
		f := file{Key: fmt.Sprint("file-", i+1), Path: m.inConfigMap(path), Content: string(content)}
		if utf8.Valid(content) {
			m.Texts = append(m.Texts, f)
		} else {
			f.Content = base64.StdEncoding.EncodeToString(content)
			m.Binaries = append(m.Binaries, f)
		}
	}
	return nil
}

// pickPoolFiles finds the files that the pool mounts. Their keys come from their paths, and not from their
// places in the ConfigMap, so that a new include leaves the pool's pods as they are.
func (m *manifests) pickPoolFiles() error {
	read, err := filesAt(m.readByWorkers)
	if err != nil {
		return err
	}
	for _, files := range [][]file{m.Texts, m.Binaries} {
		for i, f := range files {
			if slices.ContainsFunc(read, func(path string) bool { return m.inConfigMap(path) == f.Path }) {
				files[i].Key = fmt.Sprintf("file-%.8x", sha256.Sum256([]byte(f.Path)))
				m.poolFiles = append(m.poolFiles, files[i])
			}
		}
	}
	return nil
}

func (m *manifests) inConfigMap(path string) string {
	return strings.TrimPrefix(m.scripts.inContainer(path), scriptsFolder+"/")
}

// filesAt lists, for each path, a file, or all that are in a folder or match a glob.
func filesAt(paths []string) (files []string, err error) {
	var matches []string
	for _, named := range paths {
		found := []string{named}
		if _, err := os.Stat(named); err != nil {
			if found, _ = filepath.Glob(named); found == nil {
				return nil, err
			}
		}
		matches = append(matches, found...)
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

// Files lists what the pod sees of the ConfigMap.
func (p pod) Files() []file {
	if p.Name == poolName {
		return p.All.poolFiles
	}
	return slices.Concat(p.All.Texts, p.All.Binaries)
}

// IsScripts says that the mount is the ConfigMap, and not a claim.
func (m mount) IsScripts() bool { return m.Target == scriptsFolder }

// Volume is the mount's name in a pod, and after the flow's name that of its claim.
func (m mount) Volume() string { return shortName(m.Target) }
