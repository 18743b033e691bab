//go:build real

// Package console uses the web console in headless Chromium, against `metalbus dev`.
package console

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

var patience = flag.Duration("patience", site.Patience, "how long to wait for a page to show something")

// browser is the one Chromium that all the tests share.
var browser context.Context

func TestMain(m *testing.M) {
	options := []chromedp.ExecAllocatorOption{chromedp.ExecPath("chromium"), chromedp.WindowSize(1280, 800), chromedp.StartTimeout(site.Patience)}
	for _, name := range []string{
		"headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "disable-component-update", "disable-sync",
		"disable-dev-shm-usage",
	} {
		options = append(options, chromedp.Flag(name, true))
	}
	options = append(options, chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("lang", "en-US"))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	browser, _ = chromedp.NewContext(allocator) // it ends with the allocator
	code := 1
	if _, err := chromedp.Run(browser, chromedp.Steps()); err != nil {
		fmt.Fprintln(os.Stderr, "start Chromium, which test/rig/install installs:", err)
	} else {
		code = site.Main(m)
	}
	stop()
	os.Exit(code)
}

// tab is one page. It fails the test on any error, exception or breach of the page's policy.
type tab struct {
	t   testing.TB
	ctx context.Context
}

// newTab shares no storage and no connections with any other.
func newTab(t testing.TB) *tab {
	t.Helper()
	return openTab(t, browser, chromedp.WithNewBrowserContext())
}

// beside opens a tab of the same profile, in front of the last one and in its window.
func (b *tab) beside() *tab {
	b.t.Helper()
	return openTab(b.t, b.ctx, chromedp.WithNewWindow(false))
}

func openTab(t testing.TB, parent context.Context, option chromedp.ContextOption) *tab {
	t.Helper()
	ctx, closeTab := chromedp.NewContext(parent, option)
	messages, heard := chromedp.Console(ctx), make(chan []string)
	go func() {
		var complaints []string
		for message, err := range messages {
			if err != nil {
				break
			}
			// The browser also logs each call that fails, as tests make them do. Only a missing file counts.
			provoked := message.Source == "network" && (!strings.Contains(message.Text, "404") || strings.Contains(message.URL, "/v1/"))
			if !provoked && (message.IsException() || message.Type == "error" || message.Type == "warning") {
				complaints = append(complaints, message.URL+": "+message.Text)
			}
		}
		heard <- complaints
	}()
	t.Cleanup(func() {
		closeTab()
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
			require.FailNow(b.t, "waited in vain", "for %s\nThe page says:\n%s", expression, eval[string](b, `document.body.innerText.replace(/\s*\n\s*/g, " | ")`))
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
	b.until(`((e) => e && !e.matches(":disabled") && (e.click(), true))(` + showing(selector, text) + `)`)
}

// doubleClick uses the mouse, so the second click lands on whatever the first has put there. between runs after the first.
func (b *tab) doubleClick(selector, text string, between func()) {
	b.t.Helper()
	b.sees(selector, text)
	at := eval[[2]float64](b, `((e) => (e.scrollIntoView({block: "center"}), e = e.getBoundingClientRect(), [e.x + e.width / 2, e.y + e.height / 2]))(`+showing(selector, text)+`)`)
	b.do(chromedp.MouseClickXY(at[0], at[1]))
	between()
	b.do(chromedp.MouseClickXY(at[0], at[1], chromedp.ClickCount(2)))
}

// control is an expression for the last control with that label, which is the one of the newest row.
func control(label string) string {
	return script(`[...document.querySelectorAll("label")].findLast((e) => e.textContent === %s)?.control`, label)
}

// fill types over what the control with that label holds, or chooses that value.
func (b *tab) fill(label, text string) {
	b.t.Helper()
	b.typeIn(control(label), text)
}

func (b *tab) typeIn(element, text string) {
	b.t.Helper()
	b.until(script(`((text, e) => {
		if (!e || e.matches(":disabled")) return false;
		e.focus();
		if (!e.options) return e.select(), document.execCommand(text ? "insertText" : "delete", false, text);
		return [...e.options].some((o) => o.value === text) && (e.value = text, e.dispatchEvent(new Event("input", {bubbles: true})));
	})(%s, `, text) + element + ")")
}

func (b *tab) filter(words string) {
	b.t.Helper()
	b.typeIn(`document.querySelector("[type=search]")`, words)
}

// choose sets a choice that has no visible label, such as the tenant.
func (b *tab) choose(label, value string) {
	b.t.Helper()
	b.typeIn(script(`document.querySelector(%s)`, `select[aria-label="`+label+`"]`), value)
}

func (b *tab) tick(label string) {
	b.t.Helper()
	b.until(`((e) => e && (e.click(), true))(` + control(label) + `)`)
}

const submit = "form > .actions button:not([type=button])"

// confirm sends the open dialog's form, and waits until that is accepted.
func (b *tab) confirm() {
	b.t.Helper()
	b.click("dialog "+submit, "")
	b.lacks("dialog", "")
}

// act opens an action, fills in pairs of a label and a value, and confirms it.
func (b *tab) act(selector, button string, values ...string) {
	b.t.Helper()
	b.click(selector, button)
	b.fillAll(values)
	b.confirm()
}

func (b *tab) fillAll(values []string) {
	b.t.Helper()
	for pair := range slices.Chunk(values, 2) {
		b.fill(pair[0], pair[1])
	}
}

// texts gives the text of each element that matches.
func (b *tab) texts(selector string) []string {
	b.t.Helper()
	return eval[[]string](b, script(`[...document.querySelectorAll(%s)].map((e) => e.textContent)`, selector))
}

// row is the selector of a resource's row or entry.
func row(o api.Object) string { return `[data-key="` + o.Head().Metadata.UID + `"]` }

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
func (b *tab) visit(address, title string) {
	b.t.Helper()
	b.until(script("location.hash = %s", address))
	b.sees("h1", title)
}

// front shows a tab that another has hidden.
func (b *tab) front() {
	b.t.Helper()
	b.do(chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, page.BringToFront, cdp.Empty{})
		return err
	}))
}

// back goes to the address before. It happens after the script has returned, which it would otherwise cut off.
func (b *tab) back() {
	b.t.Helper()
	from := eval[string](b, "setTimeout(() => history.back(), 100), location.hash")
	require.Eventually(b.t, func() bool {
		now, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("location.hash"))
		return err == nil && now != from
	}, *patience, 25*time.Millisecond)
}
