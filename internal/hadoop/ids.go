package hadoop

import "fmt"

// AppID.Number has 31 bits, but the app IDs of a restored cluster need more. Number holds the app
// ID modulo appNumberLimit, and the quotient replaces the last four decimal digits of AppID.Stamp.
const (
	appNumberLimit = 1_000_000_000
	stampModulus   = 10_000
)

// NewAppID returns the YARN ID of the Bobbin app ID app. unixMs is the time at which the cluster
// issued its first token, which serves as YARN's cluster timestamp.
func NewAppID(unixMs int64, app uint64) *AppID {
	return &AppID{Stamp: unixMs - unixMs%stampModulus + int64(app/appNumberLimit), Number: int32(app % appNumberLimit)}
}

// BobbinID returns the Bobbin app ID. It is the inverse of NewAppID.
func (id *AppID) BobbinID() uint64 {
	return uint64(id.GetStamp()%stampModulus)*appNumberLimit + uint64(id.GetNumber())
}

// Text formats id as Hadoop does, for example application_1800000000000_0017.
func (id *AppID) Text() string {
	return fmt.Sprintf("application_%d_%04d", id.GetStamp(), id.GetNumber())
}

// Text formats id as Hadoop prints and parses it. The bits of id.Number above the sequence number
// are the epoch.
func (id *ContainerID) Text() string {
	const sequenceBits = 40
	var epoch string
	if epochNumber := id.GetNumber() >> sequenceBits; epochNumber > 0 {
		epoch = fmt.Sprintf("e%02d_", epochNumber)
	}
	app := id.GetAttempt().GetApp()
	return fmt.Sprintf("container_%s%d_%04d_%02d_%06d", epoch, app.GetStamp(), app.GetNumber(), id.GetAttempt().GetNumber(), id.GetNumber()&(1<<sequenceBits-1))
}

// ParseAppID is the inverse of AppID.Text.
func ParseAppID(text string) (_ *AppID, ok bool) {
	id := &AppID{}
	_, err := fmt.Sscanf(text, "application_%d_%d", &id.Stamp, &id.Number)
	return id, err == nil && id.Stamp >= 0 && id.Number >= 0 && id.Number < appNumberLimit && id.Text() == text
}
