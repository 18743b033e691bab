//go:build real

package console

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/performance"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/test/site"
)

// busy is the processor time that the page's thread has used, which other load on the machine changes little.
func (b *tab) busy() time.Duration {
	metrics := run(b, func(ctx context.Context, _ *chromedp.Target) (performance.GetMetricsResult, error) {
		return chromedp.Call(ctx, performance.GetMetrics, cdp.Empty{})
	})
	for _, metric := range metrics.Metrics {
		if metric.Name == "ThreadTime" {
			return time.Duration(metric.Value * float64(time.Second))
		}
	}
	require.FailNow(b.t, "Chromium reports no ThreadTime")
	return 0
}

// drawn waits, without polling, for a frame in which that many elements match.
func (b *tab) drawn(selector string, count int) {
	eval[bool](b, script(`new Promise((done) => {
		const check = () => document.querySelectorAll(%s).length === %s && (watch.disconnect(), requestAnimationFrame(() => setTimeout(done, 0, true)));
		const watch = new MutationObserver(check);
		watch.observe(document.body, {subtree: true, childList: true, attributes: true});
		check();
	})`, selector, count))
}

func BenchmarkFleetOf10000Hosts(bench *testing.B) {
	const hosts, singles, burst, keys = 10_000, 10, 500, 50
	d := spawnDev(bench, bench.TempDir(), hosts)
	b := newTab(bench)
	b.do(chromedp.Navigate(d.Operator.HTTPURL), chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, performance.Enable, performance.EnableParams{})
		return err
	}))
	measure := func(unit string, times int, do func(i int)) time.Duration {
		began, before := time.Now(), b.busy()
		for i := range times {
			do(i)
		}
		bench.ReportMetric(float64((b.busy()-before).Milliseconds())/float64(times), "cpu-ms/"+unit)
		return time.Since(began)
	}
	cordon := func(from, count int) {
		args := []string{"host", "cordon", "--context", d.OperatorFile}
		for i := range count {
			args = append(args, fmt.Sprint("host-", from+i+1))
		}
		site.Run(bench, args...)
		b.drawn(".cell.kept", from+count)
	}
	show := func(page string, cells int) {
		b.until(script("location.hash = %s", page))
		b.drawn(".cell", cells)
	}

	took := measure("load", 1, func(int) { show("#token="+d.Operator.Token, hosts) })
	bench.ReportMetric(float64(took.Milliseconds()), "wall-ms/load")
	show("#/instances", 0)
	measure("reopen", 1, func(int) { show("#/fleet", hosts) })
	measure("change", singles, func(i int) { cordon(i, 1) })
	took = measure("500-changes", 1, func(int) { cordon(singles, burst) })
	bench.ReportMetric(float64(took.Milliseconds()), "wall-ms/500-changes")
	b.press(kb.Tab + kb.Tab + kb.Tab)
	measure("key", keys, func(int) { b.press(kb.PageDown) })
	b.focusOn(".cell", "host-2001:")
}
