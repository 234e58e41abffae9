//go:build !race

package console_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
)

// A tab is a Chromium tab. The test fails if a script in it throws an exception or violates the
// Content Security Policy.
type tab struct{ ctx context.Context }

// openChromium starts the browser, and returns its first tab.
func openChromium(t *testing.T) tab {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("chromium is not on PATH")
	}
	require.NoError(t, err)
	ctx, cancel := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.WindowSize(1280, 900), chromedp.DisableGPU, chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.WSURLReadTimeout(deploytest.Timeout),
	)...)
	t.Cleanup(cancel)
	return tab{ctx}.openTab(t)
}

func (b tab) openTab(t *testing.T) tab {
	t.Helper()
	ctx, cancel := chromedp.NewContext(b.ctx)
	require.NoError(t, chromedp.Do(ctx))
	messages := chromedp.Console(ctx)
	var listener sync.WaitGroup
	listener.Go(func() {
		for message, err := range messages {
			// Chromium logs HTTP error responses, which the tests expect, with the source
			// "network".
			if err == nil && message.Source != "network" && (message.IsException() || message.Type == "error") {
				t.Errorf("browser console error: %s", message)
			}
		}
	})
	t.Cleanup(func() { cancel(); listener.Wait() })
	return tab{ctx}
}

func (b tab) runActions(t *testing.T, actions ...chromedp.Action[chromedp.Void]) {
	t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, deploytest.Timeout)
	defer cancel()
	require.NoError(t, chromedp.Do(ctx, actions...))
}

// pressKeys sends key events as a real keyboard does. chromedp.KeyEvent sends each character in a
// separate event from its keydown, so a page's preventDefault would have no effect.
func (b tab) pressKeys(t *testing.T, keys string) {
	t.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		down, up := events[0], events[len(events)-1]
		down.Text = events[1].Text
		for _, event := range []*input.DispatchKeyEventParams{down, up} {
			_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, *event)
			require.NoError(t, err)
		}
	}
}

// waitForValue waits until a JavaScript expression, converted to a string, matches pattern.
func (b tab) waitForValue(t *testing.T, expression, pattern string) {
	t.Helper()
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
		require.NoError(collect, err)
		assert.Regexp(collect, pattern, value, expression)
	})
}

// waitForText waits until the visible text of the element that selector finds matches pattern.
func (b tab) waitForText(t *testing.T, selector, pattern string) {
	t.Helper()
	b.waitForValue(t, fmt.Sprintf("document.querySelector(%q)?.innerText", selector), pattern)
}

// focusElement waits until the element that selector finds can be focused, and focuses it.
func (b tab) focusElement(t *testing.T, selector string) {
	t.Helper()
	b.waitForValue(t, fmt.Sprintf("(e => (e?.focus(), e === document.activeElement))(document.querySelector(%q))", selector), "true")
}
