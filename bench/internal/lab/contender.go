package lab

import "image/color"

// Contender is one way of reaching a database. It has the same name and colour in every table and chart.
type Contender struct {
	Name  string
	Color color.RGBA
	Role  Role
}

// Role says how a contender's figures are read.
type Role int

// The roles.
const (
	Peer      Role = iota // a rival, doing the same work within the same limits
	Ours                  // sqlpool
	Yardstick             // a bound to measure against, not a pool that anyone could use
)

var contenders = map[string]Contender{}

// NewContender declares a contender, with a colour written as 0xRRGGBB.
func NewContender(name string, rgb uint32, role Role) Contender {
	contenders[name] = Contender{name, color.RGBA{R: uint8(rgb >> 16), G: uint8(rgb >> 8), B: uint8(rgb), A: 0xff}, role}
	return contenders[name]
}

// ContenderNamed returns the contender behind a name in saved results.
func ContenderNamed(name string) Contender { return contenders[name] }
