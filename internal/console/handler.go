package console

import (
	"context"
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

//go:embed web
var embeddedFiles embed.FS

var webFiles, _ = fs.Sub(embeddedFiles, "web") // fails only for an invalid path

// newHandler returns the handler for the static files and the JSON endpoints. The fetches and log
// streams that requests share are bound to ctx, not to the request that started them.
func (c *Console) newHandler(ctx context.Context) http.Handler {
	c.queueListCache.init(ctx, c.fetchQueues)
	c.nodeListCache.init(ctx, c.fetchNodes)
	c.nodeDetailCache.init(ctx, c.fetchNodeDetail)
	c.appListCache.init(ctx, c.fetchApps)
	c.appDetailCache.init(ctx, c.fetchAppDetail)
	c.logTailer.init(ctx, c.client.StreamLogs)

	apiMux := http.NewServeMux()
	apiMux.Handle("GET /api/cluster", newJSONHandler(c.sampler.handleCluster))
	apiMux.Handle("GET /api/history", newJSONHandler(c.sampler.handleHistory))
	apiMux.Handle("GET /api/events", newJSONHandler(c.eventLog.handleEvents))
	apiMux.Handle("GET /api/queues", newJSONHandler(c.queueListCache.handleGet))
	apiMux.Handle("GET /api/nodes", newJSONHandler(c.nodeListCache.handleGet))
	apiMux.Handle("GET /api/nodes/{name}", newJSONHandler(c.handleNodeDetail))
	apiMux.Handle("GET /api/apps", newJSONHandler(c.handleAppSearch))
	apiMux.Handle("GET /api/apps/{id}", newJSONHandler(c.handleAppDetail))
	apiMux.Handle("GET /api/apps/{id}/logs", newJSONHandler(c.logTailer.handleLogs))
	apiMux.Handle("POST /api/apps/{id}/kill", newJSONHandler(c.handleKillApp))

	mux := http.NewServeMux()
	mux.Handle("/api/", requireSecret(c.secret, apiMux))
	mux.Handle("/", http.FileServerFS(webFiles))
	return requireSameOrigin(mux)
}

// ttlHeader holds the number of milliseconds for which a response stays cached. A page does not
// poll again before then.
const ttlHeader = "Bobbin-Fresh-Ms"

// httpStatusByCode maps gRPC codes to HTTP statuses. Any other code is 503 Service Unavailable.
var httpStatusByCode = map[codes.Code]int{
	codes.InvalidArgument:  http.StatusBadRequest,
	codes.PermissionDenied: http.StatusForbidden,
	codes.NotFound:         http.StatusNotFound,
}

// newJSONHandler returns a handler that serves handle's result as JSON, or its error as plain text.
func newJSONHandler[T any](handle func(*http.Request) (result T, ttl time.Duration, _ error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		result, ttl, err := handle(r)
		if err != nil {
			httpStatus, ok := httpStatusByCode[status.Code(err)]
			if !ok {
				httpStatus = http.StatusServiceUnavailable
			}
			http.Error(w, status.Convert(err).Message(), httpStatus)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set(ttlHeader, strconv.FormatInt(ttl.Milliseconds(), 10))
		_ = json.NewEncoder(w).Encode(result) // an error means that the browser disconnected
	}
}

// mapSlice applies convert to each of items. The result is never nil, so it encodes as [] in JSON.
func mapSlice[T, U any](items []T, convert func(T) U) []U {
	results := make([]U, len(items))
	for i, item := range items {
		results[i] = convert(item)
	}
	return results
}
