package yarn

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/internal/hadoop/ipc"
	"github.com/bobbin-sched/bobbin/raftnode"
)

const yarnExceptionPackage = "org.apache.hadoop.yarn.exceptions."

// YARN's exception classes. A client retries after an IOException, so no permanent error uses a
// subclass of that.
const (
	yarnException           ipc.Class = yarnExceptionPackage + "YarnException"
	appNotFound             ipc.Class = yarnExceptionPackage + "ApplicationNotFoundException"
	attemptNotFound         ipc.Class = yarnExceptionPackage + "ApplicationAttemptNotFoundException"
	containerNotFound       ipc.Class = yarnExceptionPackage + "ContainerNotFoundException"
	masterNotRegistered     ipc.Class = yarnExceptionPackage + "ApplicationMasterNotRegisteredException"
	invalidMasterRequest    ipc.Class = yarnExceptionPackage + "InvalidApplicationMasterRequestException"
	invalidResourceRequest  ipc.Class = yarnExceptionPackage + "InvalidResourceRequestException"
	invalidBlacklistRequest ipc.Class = yarnExceptionPackage + "InvalidResourceBlacklistRequestException"
	invalidContainerRelease ipc.Class = yarnExceptionPackage + "InvalidContainerReleaseException"
)

// toException converts err to the *ipc.Exception that the client should throw. It returns nil if
// err is nil.
func toException(err error, notFoundClass ipc.Class) error {
	if _, ok := errors.AsType[*ipc.Exception](err); ok || err == nil {
		return err
	}
	grpcStatus, class := status.Convert(err), yarnException
	switch {
	case grpcStatus.Code() == codes.Unavailable, errors.Is(err, raftnode.ErrNotLeader), errors.Is(err, context.Canceled):
		class = ipc.Standby
	case grpcStatus.Code() == codes.Unauthenticated:
		class = ipc.InvalidToken
	case grpcStatus.Code() == codes.NotFound:
		class = notFoundClass
	}
	return class.Errorf("%s", grpcStatus.Message())
}
