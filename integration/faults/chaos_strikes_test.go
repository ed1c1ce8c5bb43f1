package faults

import (
	"time"

	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

// strikes are the faults of the chaos run. Each returns once new connections work again.
// MaxLifetime needs no entry: it is short enough to strike throughout.
var strikes = []struct {
	name   string
	strike func(*chaos)
}{
	{"flows dropped in silence", func(c *chaos) { c.link.Drop() }},
	{"flows silent past QueryTimeout", func(c *chaos) {
		c.link.Drop()
		time.Sleep(1300 * ms)
	}},
	{"flows reset", func(c *chaos) { c.link.Reset() }},
	{"black hole", func(c *chaos) {
		c.link.BlackHole()
		c.letItLast()
		c.NoError(c.link.Heal())
	}},
	{"dials refused", func(c *chaos) {
		c.link.Refuse()
		c.letItLast()
		c.NoError(c.link.Heal())
	}},
	{"answers lost on a slow link", func(c *chaos) {
		c.link.SetDelay(c.between(10*ms, 50*ms))
		c.letItLast()
		c.link.Reset()
		c.link.SetDelay(0)
	}},
	{"a lull past the server's idle limit", func(c *chaos) {
		c.clients.paused.Store(true)
		time.Sleep(2200 * ms)
		c.clients.paused.Store(false)
	}},
	{"sessions killed", func(c *chaos) { c.killSessions(c.home.Server.Admin()) }},
	{"restart", func(c *chaos) { c.NoError(c.home.Server.Restart()) }},
	{"kill -9", func(c *chaos) {
		c.home.Server.Kill()
		c.NoError(c.home.Server.Restart())
	}},
	{"failover", func(c *chaos) {
		c.setReadOnly(c.standby.Server, false)
		c.setReadOnly(c.home.Server, true)
		time.Sleep(c.between(0, 500*ms))
		c.home, c.standby = c.standby, c.home
		c.link.PointAt(c.home.Addr)
	}},
	{"writes blocked by a lock", func(c *chaos) {
		admin := c.admin(c.home)
		defer admin.Close()
		tx := c.begin(admin)
		defer tx.Rollback()
		c.exec(tx, c.pick("LOCK TABLES writes WRITE", "LOCK TABLE writes"))
		c.letItLast()
	}},
	{"server full", func(c *chaos) {
		admin := c.begin(c.home.Server.Admin()) // connected while there is room
		defer admin.Rollback()
		if c.target.Kind == server.Postgres {
			c.exec(c.home.Server.Admin(), "ALTER ROLE "+server.User+" CONNECTION LIMIT 5")
			defer c.exec(c.home.Server.Admin(), "ALTER ROLE "+server.User+" CONNECTION LIMIT -1")
		} else {
			c.exec(admin, "SET GLOBAL max_connections = 10")
			defer c.exec(admin, "SET GLOBAL max_connections = 500")
		}
		c.killSessions(admin)
		c.letItLast()
	}},
	{"password rotated", func(c *chaos) {
		password := uniqueName("password")
		c.setReadOnly(c.standby.Server, false) // or it could not store the password
		c.setPassword(c.standby.Server, server.User, password)
		c.setReadOnly(c.standby.Server, true)
		c.setPassword(c.home.Server, server.User, password)
		c.password.Store(&password)
	}},
}

func (c *chaos) letItLast() { time.Sleep(c.between(300*ms, 1200*ms)) }
