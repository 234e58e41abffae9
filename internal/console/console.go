package console

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bobbin-sched/bobbin/client"
)

// A Console serves the web UI for one cluster. Anyone who has its URL acts with the permissions of
// its client's credential.
type Console struct {
	client   *client.Client
	listener net.Listener
	secret   string

	sampler         clusterSampler
	eventLog        eventLog
	queueListCache  cache[struct{}, []queue]
	nodeListCache   cache[struct{}, []node]
	nodeDetailCache cache[string, nodeDetail] // by node name
	appListCache    cache[bool, []app]        // by whether ended apps are included
	appDetailCache  cache[uint64, appDetail]  // by app ID
	logTailer       logTailer
}

// Listen returns a Console that listens on port of the loopback interface, or on a free port if
// port is 0. [Console.Serve] closes the listener.
func Listen(c *client.Client, port uint16) (*Console, error) {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return nil, err
	}
	return &Console{client: c, listener: listener, secret: rand.Text()}, nil
}

// URL returns the URL to open. The secret is in its fragment, which a browser includes in neither
// requests nor the Referer header.
func (c *Console) URL() string {
	return fmt.Sprintf("http://%s/#secret=%s", c.listener.Addr(), c.secret)
}

// Serve handles HTTP requests until ctx ends or the cluster rejects the client's credential.
func (c *Console) Serve(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	server := &http.Server{Handler: c.newHandler(ctx), ReadHeaderTimeout: 10 * time.Second, MaxHeaderBytes: 64 << 10}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	group.Go(func() error { return c.sampler.run(ctx, c.client) })
	group.Go(func() error { c.eventLog.run(ctx, c.client); return nil })
	group.Go(func() error {
		if err := server.Serve(c.listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return group.Wait()
}
