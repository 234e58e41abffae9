package client

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"

	"github.com/bobbin-sched/bobbin/rpc/api"
)

// Backup writes a snapshot of the cluster's state to the writer that openWriter returns. After a
// failover it calls openWriter again and restarts from the first byte, so openWriter must discard
// any earlier output.
func (c *Client) Backup(ctx context.Context, openWriter func() (io.Writer, error)) error {
	return c.retryOnLeader(ctx, c.options.CallTimeout, func(ctx context.Context, conn *grpc.ClientConn) error {
		w, err := openWriter()
		if err != nil {
			return err
		}
		stream, err := api.NewClusterClient(conn).Backup(ctx, &api.BackupRequest{})
		for err == nil {
			var chunk *api.BackupChunk
			if chunk, err = stream.Recv(); errors.Is(err, io.EOF) {
				return nil
			} else if err == nil {
				_, err = w.Write(chunk.Data)
			}
		}
		return err
	})
}
