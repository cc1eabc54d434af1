package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
)

// ServerOptions says how to run an embedded server.
type ServerOptions struct {
	// Listen is host:port. With "" no port is opened.
	Listen string
	Data   string
	// Fsync syncs each write to disk before it is acknowledged.
	Fsync bool
	// Guarded demands the token in [TokenFile] even on loopback. On any other address the server does so anyway.
	Guarded bool
	// Broken, if set, is told why the server can store no more until it is started again. It may be told more than once.
	Broken func(error)
	Log    zerolog.Logger
}

// Server is a NATS server in this process.
type Server struct {
	nats *server.Server
	lock *os.File
	data string
	// token is what clients must give, or "".
	token string

	breakDown func(error)
	unwatch   context.CancelFunc
}

// Embed starts a server and connects to it. Closing the connection stops the server.
func Embed(ctx context.Context, options ServerOptions) (*Conn, error) {
	s, err := startServer(options)
	if err != nil {
		return nil, err
	}
	conn, err := connect(ctx, Options{Replicas: 1, Log: options.Log}, nats.InProcessServer(s.nats), nats.Token(s.token))
	if err != nil {
		return nil, errors.Join(err, s.stop())
	}
	conn.server = s
	return conn, nil
}

// URL is where others reach the embedded server.
func (c *Conn) URL() string { return c.server.nats.ClientURL() }

// Guarded says whether the embedded server demands its token.
func (c *Conn) Guarded() bool { return c.server.token != "" }

func startServer(options ServerOptions) (*Server, error) {
	config := &server.Options{
		ServerName: jsapi.UnsyncedServer, JetStream: true, StoreDir: options.Data, SyncAlways: options.Fsync,
		NoSigs: true, DontListen: options.Listen == "",
	}
	if options.Fsync {
		config.ServerName = jsapi.EmbeddedServer
	}
	if options.Listen != "" {
		var err error
		if config.Host, config.Port, err = freeAddress(options.Listen); err != nil {
			return nil, fmt.Errorf("cannot start the embedded NATS server: %w; "+
				"pick another address with --listen, or use the NATS that is there with --nats nats://%s", err, options.Listen)
		}
	}
	lock, err := lockStore(options.Data)
	if err != nil {
		return nil, err
	}
	err = checkRoom(options.Data)
	if err == nil && options.Listen != "" && (options.Guarded || !net.ParseIP(config.Host).IsLoopback()) {
		config.Authorization, err = ensureToken(options.Data, options.Listen)
	}
	s := &Server{lock: lock, data: options.Data, token: config.Authorization}
	if err == nil {
		s.nats, err = server.NewServer(config)
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	watching, unwatch := context.WithCancel(context.Background())
	s.breakDown, s.unwatch = func(error) {}, unwatch
	if options.Broken != nil {
		s.breakDown = options.Broken
	}
	logger := &serverLog{log: options.Log, fatal: make(chan error, 1), cannotWrite: s.cannotWrite}
	s.nats.SetLogger(logger, false, false)
	s.nats.Start()
	for !s.nats.ReadyForConnections(50 * time.Millisecond) {
		select {
		case err := <-logger.fatal:
			return nil, errors.Join(fmt.Errorf("cannot start the embedded NATS server: %w", err), s.stop())
		default:
		}
	}
	if options.Broken != nil {
		go s.watchDisk(watching)
	}
	return s, nil
}

// freeAddress tries the address first, so that nothing is left behind if it is taken.
func freeAddress(address string) (host string, port int, err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return "", 0, err
	}
	host, portText, _ := net.SplitHostPort(listener.Addr().String())
	port, _ = strconv.Atoi(portText)
	return host, port, listener.Close()
}

// lockStore keeps a second process out of the folder, which the server does not do itself.
func lockStore(folder string) (*os.File, error) {
	if err := os.MkdirAll(folder, 0o750); err != nil {
		return nil, fmt.Errorf("cannot store under %s: %w; pick another folder with --data", folder, err)
	}
	lock, err := os.Open(folder)
	if err != nil {
		return nil, err
	}
	if syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return nil, errors.Join(fmt.Errorf("another tidemark stores under %s; use its NATS with --nats, or pick another folder with --data", folder), lock.Close())
	}
	return lock, nil
}

func (s *Server) stop() error {
	s.unwatch()
	s.nats.Shutdown()
	s.nats.WaitForShutdown()
	return s.lock.Close()
}

// serverLog passes on the server's errors, and keeps its chatter for the debug level.
type serverLog struct {
	log         zerolog.Logger
	fatal       chan error
	cannotWrite func(cause string)
}

func (l *serverLog) Noticef(format string, v ...any) { l.log.Debug().Msgf("NATS: "+format, v...) }
func (l *serverLog) Warnf(format string, v ...any)   { l.log.Debug().Msgf("NATS: "+format, v...) }
func (l *serverLog) Debugf(string, ...any)           {}
func (l *serverLog) Tracef(string, ...any)           {}

// Errorf is the only word that the server gives of a failed write: the publisher gets no answer.
func (l *serverLog) Errorf(format string, v ...any) {
	text := fmt.Sprintf(format, v...)
	if _, cause, failed := strings.Cut(text, "ritical write error: "); failed { // with a capital C or a small one
		l.cannotWrite(cause)
	}
	l.log.Error().Msg("NATS: " + text)
}

func (l *serverLog) Fatalf(format string, v ...any) {
	select {
	case l.fatal <- fmt.Errorf(format, v...):
	default:
	}
}

const (
	// roomToStart is what a server needs to open its streams. It leaves out those that it cannot open.
	roomToStart = 1 << 20
	// roomToWork is what a server needs for the bucket of leases and a few steps.
	roomToWork = 8 << 20
	diskPoll   = time.Second
)

// cannotWrite is for good: after one failed write, the server refuses all others to that stream.
func (s *Server) cannotWrite(cause string) {
	s.breakDown(fmt.Errorf("the embedded NATS cannot write under %s (%s); make room on that disk, or mend it, "+
		"and start again: what was acknowledged is kept", s.data, cause))
}

// watchDisk finds what the server does not recover from, and does not log as an error.
func (s *Server) watchDisk(ctx context.Context) {
	for tick := time.Tick(diskPoll); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		if !s.nats.JetStreamEnabled() && ctx.Err() == nil { // stopping turns it off too
			s.cannotWrite("it has turned JetStream off")
		} else if s.isCramped() {
			s.breakDown(fmt.Errorf("the embedded NATS has used the room that it found under %s when it started; "+
				"there is more now, so start it again: what was acknowledged is kept", s.data))
		}
	}
}

// isCramped says that the server is at its limit though the disk has room. It sets that limit once,
// to three quarters of what it holds and what is free, so one that started on a crowded disk stays full.
func (s *Server) isCramped() bool {
	state, err := s.nats.Jsz(nil)
	if err != nil || state.Disabled {
		return false
	}
	free, err := freeBytes(s.data)
	used, limit := int64(state.Store), state.Config.MaxStore
	return err == nil && limit-used < roomToWork && (used+free)/4*3 > max(limit, used)+roomToWork
}

func checkRoom(folder string) error {
	free, err := freeBytes(folder)
	if err == nil && free < roomToStart {
		err = fmt.Errorf("cannot start the embedded NATS server: the disk of %s is full; make room on it", folder)
	}
	return err
}

func freeBytes(folder string) (int64, error) {
	var disk syscall.Statfs_t
	err := syscall.Statfs(folder, &disk)
	return int64(disk.Bavail * uint64(disk.Bsize)), err
}

// TokenFile is where an embedded server that stores under a folder keeps the token that it demands.
func TokenFile(data string) string { return filepath.Join(data, "nats-token") }

// ReadToken is the token of the embedded server that stores under a folder, or "" if it has never had one.
func ReadToken(data string) (string, error) {
	content, err := os.ReadFile(TokenFile(data))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("cannot read the token of the embedded NATS: %w", err)
	}
	return strings.TrimSpace(string(content)), nil
}

func addressFile(data string) string { return filepath.Join(data, "nats-address") }

// TokenAddress is where the server that stores under a folder listened when it last demanded its token, or "".
func TokenAddress(data string) string {
	content, _ := os.ReadFile(addressFile(data)) // a client that cannot read it can still give --listen
	return strings.TrimSpace(string(content))
}

// ensureToken keeps the token that is there, as producers have copies of it, and else makes one.
// It notes the address beside it, so that clients can tell this server from those that must not see the token.
func ensureToken(data, listen string) (string, error) {
	token, err := ReadToken(data)
	if err == nil {
		err = os.WriteFile(addressFile(data), []byte(listen+"\n"), 0o600)
	}
	if err != nil {
		return "", err
	}
	file, err := os.OpenFile(TokenFile(data), os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return "", err
	}
	// One that was written by hand, or restored from a backup, may be open to others.
	if err = file.Chmod(0o600); err == nil && token == "" {
		token = rand.Text()
		err = errors.Join(os.WriteFile(file.Name(), []byte(token+"\n"), 0o600), file.Sync())
	}
	return token, errors.Join(err, file.Close())
}
