package server_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
)

var screenshots = flag.String("screenshots", "", "keep the browser's screenshots in this `folder`")

// page is a tab of a real Chromium. Any error in its console fails the test, a breach of the page's policy too.
type page struct {
	t         *testing.T
	ctx       context.Context
	downloads string
}

func openPage(t *testing.T) *page {
	program, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("TIDEMARK_CI") == "1" {
		t.Fatal("Chromium is not installed")
	} else if err != nil {
		t.Skip("Chromium is not installed; on Debian: apt-get install chromium")
	}
	p := &page{t: t, downloads: t.TempDir()}
	// Chromium's own sandbox does not start as root, and no name resolves, so that nothing can come from the network.
	ctx, release := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.NoSandbox, chromedp.DisableGPU, chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	var closeTab context.CancelFunc
	p.ctx, closeTab = chromedp.NewContext(ctx)
	messages, watched := chromedp.Console(p.ctx), make(chan struct{})
	go func() {
		defer close(watched)
		for message, err := range messages {
			if err != nil {
				return
			}
			if (message.IsException() || message.Type == "error") && !strings.Contains(message.Text, "403") {
				t.Errorf("the page's console says: %s", message)
			}
		}
	}()
	t.Cleanup(func() {
		if t.Failed() {
			p.shoot("failed")
		}
		closeTab()
		release()
		<-watched
	})
	_, err = chromedp.Call(p.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: p.downloads})
	must(t, err)
	p.do(chromedp.EmulateViewport(1440, 900))
	return p
}

func (p *page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	must(p.t, chromedp.Do(ctx, steps...))
}

// eval gives a JavaScript expression's value as text.
func (p *page) eval(format string, args ...any) string {
	p.t.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[string]("String("+fmt.Sprintf(format, args...)+")"))
	must(p.t, err)
	return value
}

// text is that of all that a selector matches, with bars between.
func (p *page) text(selector string) string {
	p.t.Helper()
	return p.eval("[...document.querySelectorAll(%q)].map(e => e.value || e.textContent).join('|')", selector)
}

// shows waits until a selector's text has a part.
func (p *page) shows(selector, part string) {
	p.t.Helper()
	var text string
	defer func() {
		if !strings.Contains(text, part) {
			p.t.Logf("it shows %q", text)
		}
	}()
	eventually(p.t, fmt.Sprintf("%q in %s", part, selector), func() bool {
		text = p.text(selector)
		return strings.Contains(text, part)
	})
}

// activate uses a control as a keyboard does.
func (p *page) activate(selector string) {
	p.t.Helper()
	eventually(p.t, selector, func() bool {
		return p.eval("(e => (e?.focus(), e === document.activeElement))(document.querySelector(%q))", selector) == "true"
	})
	p.press("\r")
}

func (p *page) press(keys string, modifiers ...chromedp.Modifier) {
	p.t.Helper()
	// chromedp would type a shortcut's character even where the page has taken the key.
	untyped := func(event *input.DispatchKeyEventParams) {
		if len(modifiers) > 0 && event.Type == "char" {
			event.Type = "keyUp"
		}
	}
	p.do(chromedp.KeyEvent(keys, chromedp.KeyModifiers(modifiers...), untyped))
}

func (p *page) paste(text string) {
	p.t.Helper()
	_, err := chromedp.Call(p.ctx, input.InsertText, input.InsertTextParams{Text: quoted(text)})
	must(p.t, err)
}

func (p *page) downloaded(name string) string {
	p.t.Helper()
	var content []byte
	eventually(p.t, "the download of "+name, func() bool {
		content, _ = os.ReadFile(filepath.Join(p.downloads, name))
		return len(content) > 0
	})
	return string(content)
}

// shoot keeps the page in light and in dark, if -screenshots asks for it.
func (p *page) shoot(name string) {
	if *screenshots == "" {
		return
	}
	for _, scheme := range []string{"dark", "light"} {
		features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
		_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
		must(p.t, err)
		image, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
		must(p.t, err)
		must(p.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+scheme+".png"), image, 0o600))
	}
}
