//go:build real

// Package console uses the web console in headless Chromium, against the built `metalbus dev`.
package console

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

var patience = flag.Duration("patience", site.Patience, "how long to wait for a page to show something")

func TestMain(m *testing.M) { os.Exit(site.Main(m)) }

// tab is a browser with one page. It fails the test on any error, exception or breach of the page's policy.
type tab struct {
	t   testing.TB
	ctx context.Context
}

func newTab(t testing.TB) *tab {
	t.Helper()
	path, err := exec.LookPath("chromium")
	require.NoError(t, err, "test/rig/install installs Chromium")
	options := []chromedp.ExecAllocatorOption{chromedp.ExecPath(path), chromedp.WindowSize(1280, 800), chromedp.StartTimeout(site.Patience)}
	for _, name := range []string{
		"headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "disable-component-update", "disable-sync",
		"disable-dev-shm-usage",
	} {
		options = append(options, chromedp.Flag(name, true))
	}
	options = append(options, chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("lang", "en-US"))
	browser, stop := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	ctx, closeTab := chromedp.NewContext(browser)
	messages, heard := chromedp.Console(ctx), make(chan []string)
	go func() {
		var complaints []string
		for message, err := range messages {
			if err != nil {
				break
			}
			// The browser also logs each request that fails, as tests make them do. Only a missing file counts.
			provoked := message.Source == "network" && !strings.Contains(message.Text, "404")
			if !provoked && (message.IsException() || message.Type == "error" || message.Type == "warning") {
				complaints = append(complaints, message.URL+": "+message.Text)
			}
		}
		heard <- complaints
	}()
	t.Cleanup(func() {
		closeTab()
		stop()
		assert.Empty(t, <-heard, "the browser's console")
	})
	return &tab{t: t, ctx: ctx}
}

// signedIn follows the link that dev prints.
func signedIn(t testing.TB, as client.Context) *tab {
	t.Helper()
	b := newTab(t)
	b.do(chromedp.Navigate(as.HTTPURL + "/#token=" + as.Token))
	b.sees("#connection", "Live")
	return b
}

func run[T any](b *tab, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, site.Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	require.NoError(b.t, err)
	return result
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	run(b, chromedp.Steps(steps...))
}

// script fills the verbs of format with JavaScript literals.
func script(format string, values ...any) string {
	literals := make([]any, len(values))
	for i, value := range values {
		literals[i], _ = json.Marshal(value) // strings and numbers
	}
	return fmt.Sprintf(format, literals...)
}

func eval[T any](b *tab, expression string) T {
	b.t.Helper()
	return run(b, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// until waits for the expression to be true.
func (b *tab) until(expression string) {
	b.t.Helper()
	deadline := time.Now().Add(*patience)
	for tick := time.Tick(25 * time.Millisecond); !eval[bool](b, "Boolean("+expression+")"); <-tick {
		if time.Now().After(deadline) {
			require.FailNow(b.t, "waited in vain", "for %s\nThe page says:\n%s", expression, eval[string](b, "document.body.innerText"))
		}
	}
}

// showing is an expression for the first element that has the text in its content or its label.
func showing(selector, text string) string {
	return script(`[...document.querySelectorAll(%s)].find((e) => (e.textContent + e.ariaLabel).includes(%s))`, selector, text)
}

func (b *tab) sees(selector, text string) {
	b.t.Helper()
	b.until(showing(selector, text))
}

func (b *tab) lacks(selector, text string) {
	b.t.Helper()
	b.until("!" + showing(selector, text))
}

// click finds and clicks in one step, since a live page may move between two.
func (b *tab) click(selector, text string) {
	b.t.Helper()
	b.until(`((e) => e && !e.disabled && (e.click(), true))(` + showing(selector, text) + `)`)
}

// fill types over what a field holds.
func (b *tab) fill(selector, text string) {
	b.t.Helper()
	b.until(script(`((e) => e && (e.focus(), e.select(), true))(document.querySelector(%s))`, selector))
	b.until(script(`document.execCommand("insertText", false, %s)`, text))
}

func (b *tab) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// focusOn waits for the focus to be on an element with that text or label.
func (b *tab) focusOn(selector, text string) {
	b.t.Helper()
	b.until("document.activeElement === " + showing(selector, text))
}

// visit goes to one of the console's pages, with no reload.
func (b *tab) visit(page, title string) {
	b.t.Helper()
	b.until(script("location.hash = %s", page))
	b.sees("h1", title)
}
