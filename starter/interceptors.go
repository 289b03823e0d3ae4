package starter

import (
	"context"
	"time"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/retry"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/sluiceflow/sluice/internal/names"
)

// escapeResourceID lets ids hold any letter. The SDK copies them into a header that
// is a hint for routing, and gRPC refuses a header that is not ASCII.
func escapeResourceID(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	const header = "temporal-resource-id"
	headers, _ := metadata.FromOutgoingContext(ctx) // a copy
	for i, id := range headers[header] {
		headers[header][i] = names.ASCII(id)
	}
	return invoke(metadata.NewOutgoingContext(ctx, headers), method, request, reply, conn, options...)
}

// awaitListingTurn repeats a throttled listing at the pace that a stock server allows.
// All clients of a namespace share that allowance, and the SDK's few, ever later tries can each lose to them.
func awaitListingTurn(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	switch request.(type) {
	case *workflowservice.ListWorkflowExecutionsRequest, *workflowservice.ListSchedulesRequest:
		return retrySteadily(ctx, method, request, reply, conn, invoke, options...)
	default:
		return invoke(ctx, method, request, reply, conn, options...)
	}
}

var retrySteadily = retry.UnaryClientInterceptor(
	retry.WithCodes(codes.ResourceExhausted), retry.WithMax(100),
	retry.WithBackoff(retry.BackoffLinearWithJitter(100*time.Millisecond, 0.5)),
)
