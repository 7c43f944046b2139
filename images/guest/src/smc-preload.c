/* Preloaded into a program, this makes its TCP sockets SMC sockets. */
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { FAMILY_SMC = 43, SMC_OVER_IPV4 = 0, SMC_OVER_IPV6 = 1 };

int socket(int family, int type, int protocol)
{
    int is_stream = (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_STREAM;
    int is_tcp = is_stream && (protocol == 0 || protocol == IPPROTO_TCP);

    /* Both families: a server that listens on IPv6 takes IPv4 clients too. */
    if (is_tcp && (family == AF_INET || family == AF_INET6))
        return syscall(SYS_socket, FAMILY_SMC, type,
                       family == AF_INET ? SMC_OVER_IPV4 : SMC_OVER_IPV6);
    return syscall(SYS_socket, family, type, protocol);
}

/* With its buffer full, SMC returns early where TCP would wait. netperf takes that for the end. */
ssize_t send(int descriptor, const void *data, size_t size, int flags)
{
    size_t done = 0;
    do {
        ssize_t sent = sendto(descriptor, (const char *)data + done, size - done, flags, NULL, 0);
        if (sent <= 0)
            return done ? (ssize_t)done : sent;
        done += sent;
    } while (done < size);
    return done;
}
