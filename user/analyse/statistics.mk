LIBS += -lgsl
