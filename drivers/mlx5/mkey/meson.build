library_sources += files('keys.c', 'layout.c', 'poll.c', 'post.c', 'qp.c', 'signature.c')
