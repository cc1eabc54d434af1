package server

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// inFolder calls use with the path that the request names, in a root that nothing can lead out of.
func (r *request) inFolder(use func(root *os.Root, name string) error) error {
	name := path.Clean(strings.TrimLeft(r.text("path"), "/"))
	if !filepath.IsLocal(name) {
		return refuse(http.StatusBadRequest, "the path %s leads outside your folder", r.text("path"))
	}
	return orNotFound(inRoot(r.user.Home, func(root *os.Root) error { return use(root, name) }), "file or folder /"+name)
}

func inRoot(folder string, use func(*os.Root) error) error {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	return use(root)
}

func listFiles(r *request) error {
	type file struct {
		Name   string `json:"name"`
		Folder bool   `json:"folder"`
		Bytes  int64  `json:"bytes"`
	}
	return r.inFolder(func(root *os.Root, name string) error {
		entries, err := fs.ReadDir(root.FS(), name)
		files := []file{}
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil && !strings.HasPrefix(entry.Name(), ".") {
				files = append(files, file{entry.Name(), entry.IsDir(), info.Size()})
			}
		}
		return r.reply(files, err)
	})
}

func makeFolder(r *request) error {
	return r.inFolder(func(root *os.Root, name string) error { return root.MkdirAll(name, 0o750) })
}

func downloadFile(r *request) error {
	return r.inFolder(func(root *os.Root, name string) error {
		info, err := root.Stat(name)
		if err != nil {
			return err
		} else if !info.Mode().IsRegular() {
			return refuse(http.StatusBadRequest, "/%s is not a file", name)
		}
		file, err := root.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		r.attach(path.Base(name))
		http.ServeContent(r.w, r.Request, "", info.ModTime(), file)
		return nil
	})
}

func uploadFile(r *request) error {
	return r.inFolder(func(root *os.Root, name string) error {
		if info, err := root.Stat(name); err == nil && info.IsDir() {
			return refuse(http.StatusBadRequest, "path=%s is a folder; name the file in it", r.text("path"))
		}
		body, err := r.limitedBody(r.user.server.limits.UploadMB << 20)
		if err != nil {
			return err
		}
		return writeWhole(root, name, body)
	})
}

// limitedBody refuses at once a body that says it is too large.
func (r *request) limitedBody(limit int64) (io.Reader, error) {
	if r.ContentLength > limit {
		return nil, &http.MaxBytesError{Limit: limit}
	}
	return http.MaxBytesReader(r.w, r.Body, limit), nil
}

// writeWhole shows a file only once all of it is on disk. Loads skip its hidden name until then.
func writeWhole(root *os.Root, name string, content io.Reader) error {
	if err := root.MkdirAll(path.Dir(name), 0o750); err != nil {
		return err
	}
	hidden := path.Join(path.Dir(name), ".upload-"+rand.Text())
	file, err := root.Create(hidden)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err = cmp.Or(err, file.Sync(), file.Close()); err == nil {
		err = root.Rename(hidden, name)
	}
	if err != nil {
		return errors.Join(err, root.Remove(hidden))
	}
	return nil
}

func deleteFile(r *request) error {
	return r.inFolder(func(root *os.Root, name string) error {
		if name == "." {
			return refuse(http.StatusBadRequest, "name a file or a folder inside yours")
		}
		if _, err := root.Lstat(name); err != nil {
			return err
		}
		return root.RemoveAll(name)
	})
}
