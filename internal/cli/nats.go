package cli

import (
	"github.com/assize/assize/internal/store"
)

// natsLogin holds the flags of every command that can connect to an external NATS server.
type natsLogin struct {
	Creds nonEmpty `name:"nats-creds" placeholder:"FILE" help:"A NATS credentials file for the log's account."`
	CA    nonEmpty `name:"nats-ca" placeholder:"FILE" help:"The authorities that vouch for the NATS servers, in PEM. Default: the system's."`
	Cert  nonEmpty `name:"nats-cert" placeholder:"FILE" help:"A client certificate for the NATS servers, in PEM."`
	Key   nonEmpty `name:"nats-key" placeholder:"FILE" help:"That certificate's key."`
}

func (l natsLogin) access() store.Access {
	return store.Access{Creds: string(l.Creds), CA: string(l.CA), Cert: string(l.Cert), Key: string(l.Key)}
}

// natsWriter adds the flags of the commands that write to the log.
type natsWriter struct {
	Login       natsLogin `embed:""`
	System      nonEmpty  `name:"nats-system" placeholder:"URL" help:"Refuse NATS servers that do not sync: a user of the system account, or their monitoring ports."`
	SystemCreds nonEmpty  `name:"nats-system-creds" placeholder:"FILE" help:"A NATS credentials file for the system account."`
}

func (w natsWriter) access() store.Access {
	access := w.Login.access()
	access.SystemURL, access.SystemCreds = string(w.System), string(w.SystemCreds)
	return access
}

// feedNATS holds the flags that put the feed on an external server.
type feedNATS struct {
	URL   nonEmpty `name:"feed-nats" placeholder:"URL" help:"Publish the feed to this NATS server, in an account apart from the log's."`
	Creds nonEmpty `name:"feed-nats-creds" placeholder:"FILE" help:"A NATS credentials file for the feed's account."`
}

func (f feedNATS) addTo(access store.Access) store.Access {
	access.FeedCreds = string(f.Creds)
	return access
}
