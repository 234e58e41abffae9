package console

import (
	"context"
	"errors"
	"fmt"
	"html"
	"os"

	"github.com/pkg/browser"
)

// OpenBrowser opens the console in the user's browser, and returns when ctx ends or the browser
// cannot be started. Any local user can read a process's arguments, so the browser is given a
// private file that redirects to the URL, instead of the URL with its secret.
func (c *Console) OpenBrowser(ctx context.Context) error {
	file, err := os.CreateTemp("", "bobbin-ui-*.html")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }() // a leftover file is harmless once the console stops
	_, err = fmt.Fprintf(file, `<!doctype html><meta http-equiv="refresh" content="0; url=%s">`, html.EscapeString(c.URL()))
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}

	// Some launcher commands do not exit until the browser does.
	openErr := make(chan error, 1)
	go func() {
		if err := browser.OpenFile(file.Name()); err != nil {
			openErr <- err
		}
	}()
	select {
	case err := <-openErr:
		return err
	case <-ctx.Done():
		return nil
	}
}
