// Command postgres is the panel as a plain PostgreSQL application: one
// transaction per command, prepared statements, two pipelined round trips.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"log"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/assize/assize/bench/panel"
)

//go:embed schema.sql
var schema string

func main() {
	socket := flag.String("socket-dir", "", "the folder of the server's unix socket")
	addrFile := flag.String("addr-file", "", "where to write the API's address")
	conns := flag.Int("conns", 16, "pool size")
	flag.Parse()

	ctx := context.Background()
	cfg, err := pgxpool.ParseConfig("host=127.0.0.1 port=5432 user=peers dbname=postgres sslmode=disable")
	if err != nil || *socket == "" {
		log.Fatal("need -socket-dir; ", err)
	}
	cfg.ConnConfig.Host, cfg.MaxConns = *socket, int32(*conns)
	pool, err := pgxpool.NewWithConfig(ctx, cfg)
	if err != nil {
		log.Fatal(err)
	}
	for end := time.Now().Add(30 * time.Second); pool.Ping(ctx) != nil && time.Now().Before(end); {
		time.Sleep(10 * time.Millisecond)
	}
	if _, err := pool.Exec(ctx, schema); err != nil {
		log.Fatal(err)
	}
	e := engine{pool}
	go func() {
		for range time.Tick(time.Second) {
			if err := e.sweep(ctx); err != nil {
				log.Print("sweep: ", err)
			}
		}
	}()
	log.Fatal(panel.Serve(e, *addrFile))
}

type engine struct{ pool *pgxpool.Pool }

// Start sends one batch, which PostgreSQL runs as one implicit transaction.
func (e engine) Start(ctx context.Context, id string, s panel.Start) (panel.Reply, error) {
	b := &pgx.Batch{}
	b.Queue(`INSERT INTO processes VALUES ($1, $2, now() + $3::bigint * interval '1 ms')`, id, s.HoldMS, s.DeadlineMS)
	b.Queue(`INSERT INTO seats SELECT $1, generate_series(0, $2::int - 1)`, id, panel.Seats)
	event(b, id, "started", s)
	err := e.pool.SendBatch(ctx, b).Close()
	if pg, ok := errors.AsType[*pgconn.PgError](err); ok && pg.Code == "23505" {
		err = panel.Refusal("process exists")
	}
	return panel.Reply{}, err
}

func (e engine) Claim(ctx context.Context, id string, c panel.Claim) (out panel.Reply, _ error) {
	err := e.transact(ctx, id, func(p *process, b *pgx.Batch) (err error) {
		if out.Seat, err = p.SeatToClaim(c); err != nil {
			return err
		}
		b.Queue(`UPDATE seats SET reviewer = $3, hold_until = now() + $4::bigint * interval '1 ms'
			WHERE process_id = $1 AND seat = $2`, id, out.Seat, c.Reviewer, p.holdMS)
		event(b, id, "claimed", map[string]any{"seat": out.Seat, "reviewer": c.Reviewer})
		return nil
	})
	return out, err
}

func (e engine) Submit(ctx context.Context, id string, r panel.Response) (out panel.Reply, _ error) {
	err := e.transact(ctx, id, func(p *process, b *pgx.Batch) (err error) {
		if out.Seat, err = p.SeatToAnswer(r); err != nil {
			return err
		}
		b.Queue(`UPDATE seats SET verdict = $3, hold_until = NULL
			WHERE process_id = $1 AND seat = $2`, id, out.Seat, r.Verdict)
		event(b, id, "responded", r)
		if p.Answer(out.Seat, r.Verdict); p.Outcome != "" {
			out.Outcome = p.Outcome
			decide(b, id, p.Outcome)
		}
		return nil
	})
	return out, err
}

func (e engine) Status(ctx context.Context, id string, _ struct{}) (out panel.Reply, _ error) {
	err := e.pool.QueryRow(ctx, `SELECT coalesce(outcome, '') FROM processes WHERE id = $1`, id).Scan(&out.Outcome)
	return out, translate(err)
}

// sweep fires the timers of processes that no command has touched.
func (e engine) sweep(ctx context.Context) error {
	rows, _ := e.pool.Query(ctx, `
		(SELECT id FROM processes WHERE outcome IS NULL AND deadline <= now() ORDER BY deadline LIMIT 1000)
		UNION (SELECT process_id FROM seats WHERE hold_until <= now() ORDER BY hold_until LIMIT 1000)`)
	ids, err := pgx.CollectRows(rows, pgx.RowTo[string])
	for _, id := range ids {
		err = errors.Join(err, e.transact(ctx, id, func(*process, *pgx.Batch) error { return nil }))
	}
	return err
}

type process struct {
	panel.State
	holdMS int64
}

// transact locks and loads a process, applies the timers that are due, lets f
// queue its writes, and commits.
func (e engine) transact(ctx context.Context, id string, f func(*process, *pgx.Batch) error) error {
	conn, err := e.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer func() {
		if conn.Conn().PgConn().TxStatus() != 'I' {
			_, _ = conn.Exec(ctx, "ROLLBACK") // if this fails, Release drops the connection
		}
		conn.Release()
	}()

	var (
		p           process
		overdue     bool
		read, write pgx.Batch
	)
	read.Queue("BEGIN")
	read.Queue(`SELECT hold_ms, coalesce(outcome, ''), deadline <= now()
		FROM processes WHERE id = $1 FOR NO KEY UPDATE`, id).QueryRow(func(row pgx.Row) error {
		return row.Scan(&p.holdMS, &p.Outcome, &overdue)
	})
	// A statement of its own, so that its snapshot is taken after the lock.
	read.Queue(`SELECT seat, coalesce(reviewer, ''), coalesce(verdict, ''), coalesce(hold_until <= now(), false)
		FROM seats WHERE process_id = $1`, id).Query(func(rows pgx.Rows) error {
		var (
			i      int
			seat   panel.Seat
			lapsed bool
		)
		_, err := pgx.ForEachRow(rows, []any{&i, &seat.Reviewer, &seat.Verdict, &lapsed}, func() error {
			if lapsed {
				write.Queue(`UPDATE seats SET reviewer = NULL, hold_until = NULL WHERE process_id = $1 AND seat = $2`, id, i)
				event(&write, id, "lapsed", map[string]int{"seat": i})
			} else {
				p.Seats[i] = seat
			}
			return nil
		})
		return err
	})
	if err := conn.SendBatch(ctx, &read).Close(); err != nil {
		return translate(err)
	}
	if overdue && p.Outcome == "" {
		p.Outcome = "inconclusive"
		decide(&write, id, p.Outcome)
	}
	if err := f(&p, &write); err != nil {
		return err
	}
	write.Queue("COMMIT")
	return conn.SendBatch(ctx, &write).Close()
}

func event(b *pgx.Batch, id, kind string, data any) {
	b.Queue(`INSERT INTO events (process_id, kind, data) VALUES ($1, $2, $3)`, id, kind, panel.JSON(data))
}

func decide(b *pgx.Batch, id, outcome string) {
	b.Queue(`UPDATE processes SET outcome = $2 WHERE id = $1`, id, outcome)
	event(b, id, "decided", map[string]string{"outcome": outcome})
}

func translate(err error) error {
	if errors.Is(err, pgx.ErrNoRows) {
		return panel.Refusal("no such process")
	}
	return err
}
