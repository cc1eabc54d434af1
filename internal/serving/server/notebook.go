package server

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"unicode"
)

const (
	notebookFormat    = 1
	notebookExtension = ".json"
	// notebooksFolder is no user's name, so no script reaches it.
	notebooksFolder = ".notebooks"
)

// notebook is a stored notebook. It holds no results.
type notebook struct {
	Format int    `json:"format"`
	Cells  []cell `json:"cells"`
}

type cell struct {
	Source string `json:"source"`
	Chart  *chart `json:"chart,omitempty"`
}

// chart is how a cell's table is drawn: Kind is "line" or "bar", X and Y name columns.
type chart struct {
	Kind string   `json:"kind"`
	X    string   `json:"x"`
	Y    []string `json:"y"`
}

func decodeNotebook(content []byte) (n notebook, err error) {
	var version struct{ Format int }
	if json.Unmarshal(content, &version) == nil && version.Format != notebookFormat {
		return n, fmt.Errorf("its format is %d, and this Tidemark reads %d", version.Format, notebookFormat)
	}
	return n, json.Unmarshal(content, &n)
}

// script joins the cells. One whose last statement is not ended gets a semicolon, below any comment.
func (n notebook) script() string {
	var parts []string
	for _, c := range n.Cells {
		source := strings.TrimSpace(c.Source)
		lastLine := source[strings.LastIndexByte(source, '\n')+1:]
		switch {
		case source == "":
			continue
		case strings.Contains(lastLine, "--"):
			source += "\n;"
		case !strings.HasSuffix(source, ";"):
			source += ";"
		}
		parts = append(parts, source+"\n")
	}
	return strings.Join(parts, "\n")
}

func (u *user) inNotebooks(use func(*os.Root) error) error {
	folder := filepath.Join(u.server.Serve.Homes, notebooksFolder, u.User)
	if err := os.MkdirAll(folder, 0o750); err != nil {
		return err
	}
	return inRoot(folder, use)
}

func (r *request) onNotebook(use func(root *os.Root, file string) error) error {
	name := r.text("name")
	if name == "" || len(name) > 200 || name[0] == '.' || strings.Contains(name, "/") || strings.ContainsFunc(name, unicode.IsControl) {
		return refuse(http.StatusBadRequest, "a notebook's name has 1 to 200 bytes, no / and no dot at its start")
	}
	return orNotFound(r.user.inNotebooks(func(root *os.Root) error { return use(root, name+notebookExtension) }), "notebook "+name)
}

func listNotebooks(r *request) error {
	return r.user.inNotebooks(func(root *os.Root) error {
		entries, err := fs.ReadDir(root.FS(), ".")
		names := []string{}
		for _, entry := range entries {
			if name, ok := strings.CutSuffix(entry.Name(), notebookExtension); ok {
				names = append(names, name)
			}
		}
		return r.reply(names, err)
	})
}

func (r *request) storedNotebook() (n notebook, err error) {
	err = r.onNotebook(func(root *os.Root, file string) error {
		content, err := root.ReadFile(file)
		if err != nil {
			return err
		}
		if n, err = decodeNotebook(content); err != nil {
			return fmt.Errorf("the notebook %s cannot be read: %w", r.text("name"), err)
		}
		return nil
	})
	return n, err
}

func readNotebook(r *request) error { return r.reply(r.storedNotebook()) }

func exportNotebook(r *request) error {
	n, err := r.storedNotebook()
	if err == nil {
		r.attach(r.text("name") + ".byzer")
		_, _ = io.WriteString(r.w, n.script()) // the client has gone
	}
	return err
}

func saveNotebook(r *request) error {
	body, err := r.limitedBody(r.user.server.limits.RequestMB << 20)
	if err != nil {
		return err
	}
	content, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	n, err := decodeNotebook(content)
	if err != nil {
		return refuse(http.StatusBadRequest, "this is not a notebook: %w", err)
	}
	if content, err = json.MarshalIndent(n, "", "  "); err != nil {
		return err
	}
	return r.onNotebook(func(root *os.Root, file string) error { return writeWhole(root, file, bytes.NewReader(content)) })
}

func deleteNotebook(r *request) error {
	return r.onNotebook(func(root *os.Root, file string) error { return root.Remove(file) })
}
